import { once } from 'node:events'
import { createServer } from 'node:http'
import fc from 'fast-check'
import { decodeAbiParameters, encodeAbiParameters, keccak256, recoverAddress, recoverMessageAddress } from 'viem'
import { describe, expect, it, onTestFinished } from 'vitest'
import { jsonOf, valueFor } from '../../../src/features/evm/abi.ts'
import { tokensSchema } from '../../../src/features/evm/settings.ts'
import { testNetwork } from '../../support/agents.ts'
import { evmAgents, ROOMY_LIMITS } from '../../support/evm/agents.ts'
import { sharedAnvil } from '../../support/evm/anvil.ts'
import { accountNamed, ETHER, FAUCET, GWEI, lower, ORACLE, SHOP, TOKEN } from '../../support/evm/chain-tools.ts'
import { nodeOf, pruneStates, standInChain } from '../../support/evm/rails.ts'

const anvil = sharedAnvil()
const PAYEE = accountNamed('payee').address

async function setUp(options = {}) {
  const chain = await anvil()
  return { chain, agent: await evmAgents(chain).agent(options) }
}

describe('evm.send', () => {
  it('pays ETH and tokens once for each key, counts the fees in ETH, and keeps true books', async () => {
    const { chain, agent } = await setUp()
    const params = { recipient: PAYEE, amount: '2 usdc', idempotency_key: 'rent' }
    const sent = await agent.call('evm.send', params)
    expect(sent).toMatchObject({ status: 'executed', amount: '2000000', asset: 'USDC', fee_asset: 'ETH', to: PAYEE })
    expect(await agent.call('evm.send', params)).toEqual(sent)
    expect(await agent.reply('evm.send', { ...params, amount: '3 USDC' })).toMatchObject({ code: 'conflict' })
    await agent.call('evm.send', { to: lower(PAYEE), amount: '0.01 ETH' })
    expect([await chain.tokens(PAYEE), await chain.ether(PAYEE)]).toEqual([2_000_000n, ETHER / 100n])
    const { ETH, USDC } = await agent.balances()
    const etherGone = ETHER - (await chain.ether(agent.evmAddress))
    expect([ETH.spent_in_period, USDC.spent_in_period]).toEqual([String(etherGone), '2000000'])
    expect((await agent.history()).at(-1)).toMatchObject({ direction: 'in', from: FAUCET.address, asset: 'ETH' })
    await agent.expectTrueBooks()
  })

  it('waits for the owner when the amount or the fee has no limit, and refuses what is mistyped', async () => {
    const { chain, agent } = await setUp({ settings: { asset_limits: { USDC: ROOMY_LIMITS.USDC } } })
    const held = await agent.call('evm.send', { recipient: PAYEE, amount: '1 USDC' })
    expect(held).toMatchObject({ status: 'needs_owner_approval', asset: 'USDC', limit_asset: 'ETH' })
    const mistakes = [
      [{ amount: '0.0000015 USDC' }, 'finer than the smallest amount'],
      [{ amount: '1 DAI' }, 'holds no DAI'],
      [{ amount: '101 USDC' }, 'Send the agent more USDC'],
      [{ recipient: PAYEE.replace(/[a-f]/, (letter) => letter.toUpperCase()) }, 'checksum'],
      [{ recipient: TOKEN }, 'contract of USDC'],
      [{ recipient: agent.evmAddress }, 'own wallet'],
      [{ recipient: SHOP, amount: '1 gwei' }, 'would revert'],
    ]
    for (const [given, cause] of mistakes) {
      expect((await agent.reply('evm.send', { recipient: PAYEE, amount: '1 USDC', ...given })).error).toContain(cause)
    }
    expect(await chain.nonce(agent.evmAddress)).toBe(0)
    agent.owner.approve(held.approval_id)
    expect([(await agent.job(held.approval_id)).status, await chain.tokens(PAYEE)]).toEqual(['executed', 1_000_000n])
  })

  it('refuses a fee over the cap, even for the owner, and reserves what an OP Stack chain adds to the gas', async () => {
    const { chain, agent } = await setUp({ settings: { asset_limits: {} } })
    const params = { recipient: PAYEE, amount: '1 wei' }
    const reserved = async () => {
      await chain.setBaseFee(GWEI)
      const { approval_id } = await agent.call('evm.send', params)
      return BigInt(agent.core.approvals.find(approval_id).approval.terms.max_fee)
    }
    const forGas = await reserved()
    await chain.rpc('anvil_setCode', [`0x42${'0'.repeat(37)}f`, await chain.rpc('eth_getCode', [ORACLE, 'latest'])])
    expect((await reserved()) - forGas).toBe(4n * (10n ** 13n + 10n ** 12n))
    await chain.setBaseFee(10_000n * GWEI)
    const reply = await agent.core.gate.call(agent.owner.caller, 'evm.send', params)
    expect(reply).toMatchObject({ code: 'limit_exceeded', error: expect.stringContaining('evm_max_fee of 0.001 ETH') })
  })

  it('pays once, with no gap in its nonces, whichever commit a kill falls on', async () => {
    let { chain, agent } = await setUp()
    let payments = 0
    for (let wasKilled = true; wasKilled; payments++) {
      const params = { recipient: PAYEE, amount: '0.1 USDC', idempotency_key: `payment ${payments}` }
      const { store } = agent.core
      let left = payments
      wasKilled = false
      const stopListening = store.committing.on(() => {
        if (left-- !== 0) return
        wasKilled = true
        store.abandon()
      })
      const killed = new Promise((resolve) => store.committing.on(() => wasKilled && resolve(null)))
      await Promise.race([agent.reply('evm.send', params), killed])
      stopListening()
      if (wasKilled) agent = await agent.killAndRestart()
      await agent.call('evm.send', params)
    }
    expect(payments).toBeGreaterThan(3)
    expect([await chain.tokens(PAYEE), await chain.nonce(agent.evmAddress)]).toEqual([
      BigInt(payments) * 100_000n,
      payments,
    ])
    await agent.expectTrueBooks()
  })

  it('after a restore from the phrase, counts what was spent and does not pay a key again', async () => {
    const { chain, agent } = await setUp()
    const params = { recipient: PAYEE, amount: '2 USDC', idempotency_key: 'rent' }
    const { tx_hash } = await agent.call('evm.send', params)
    const restored = await agent.fromPhrase()
    expect(await restored.call('evm.send', params)).toMatchObject({ status: 'executed', tx_hash })
    expect([await chain.tokens(PAYEE), (await restored.balances()).USDC.spent_in_period]).toEqual([
      2_000_000n,
      '2000000',
    ])
    await restored.expectTrueBooks()
  })

  it('after a restore through a node that has pruned its states, leaves ETH to the owner until another node answers', async () => {
    const chain = standInChain()
    const agent = await evmAgents(chain).agent()
    const params = { recipient: PAYEE, amount: 7, idempotency_key: 'rent' }
    const { tx_hash } = await agent.call('evm.send', params)
    const node = nodeOf(chain)
    pruneStates(node)
    const restored = await agent.fromPhrase({ node })
    const held = await restored.core.gate.call(restored.owner.caller, 'evm.send', params)
    expect(held.result).toMatchObject({
      status: 'needs_owner_approval',
      reason: expect.stringContaining('archive node'),
    })
    node.answer = () => undefined
    const again = await restored.killAndRestart()
    await again.balances()
    again.owner.approve(held.result.approval_id)
    expect([await again.job(held.result.approval_id), await chain.ether(PAYEE)]).toMatchObject([{ tx_hash }, 7n])
    const fresh = await again.core.gate.call(again.owner.caller, 'evm.send', { recipient: PAYEE, amount: 1 })
    expect(fresh.result.status).toBe('executed')
    await again.expectTrueBooks()
  })
})

it('writes off once what stayed on a chain that was exchanged', async () => {
  const agent = await evmAgents(standInChain()).agent()
  agent.node.chain = standInChain('another')
  await agent.core.gate.call(agent.owner.caller, 'evm.rescan', {})
  const lost = (await agent.history()).filter(({ direction }) => direction === 'out')
  expect(lost.map(({ amount }) => amount).sort()).toEqual(['100000000', String(ETHER)])
  expect((await agent.balances()).USDC).toMatchObject({ balance: '0', spent_in_period: '0' })
})

it('has the address that any wallet derives from the phrase, and keeps the key in its URL to itself', async () => {
  const phrase = `${'abandon '.repeat(23)}art`
  const server = createServer((_, response) => response.destroy()).listen(0, '127.0.0.1')
  onTestFinished(() => void server.close())
  await once(server, 'listening')
  const connection = { evmRpc: `http://127.0.0.1:${server.address().port}/the-key` }
  const agent = await testNetwork().agent({ phrase, connection })
  expect(await agent.call('evm.address')).toEqual({ address: '0xF278cF59F82eDcf871d630F28EcC8056f25C1cdb' })
  const { code, error } = await agent.reply('evm.balance')
  expect([code, error.includes('127.0.0.1'), error.includes('the-key')]).toEqual(['unavailable', true, false])
})

it('refuses a token that has no code, or other decimals than it was listed with', async () => {
  const { agent } = await setUp({ isFunded: false })
  const send = async (evm_tokens) => {
    agent.core.settings.apply({ evm_tokens })
    return (await agent.reply('evm.send', { recipient: SHOP, amount: '1 DAI' })).error
  }
  expect(await send(`DAI=${PAYEE}:18`)).toContain('is no token on this chain')
  expect(await send(` dai = ${TOKEN} : 18 ,`)).toContain('has 6 decimals, not 18')
})

it('does not call a token paid that logs no transfer', async () => {
  const { chain, agent } = await setUp()
  const token = accountNamed('a token that answers 6 to everything').address
  await chain.rpc('anvil_setCode', [token, '0x600660005260206000f3'])
  await chain.mine()
  agent.core.settings.apply({ evm_tokens: `SIX=${token}:6`, asset_limits: { ...ROOMY_LIMITS, SIX: { per_tx: 1 } } })
  const { error } = await agent.reply('evm.send', { recipient: PAYEE, amount: 1, asset: 'SIX' })
  expect(error).toContain('moved no tokens')
})

it('signs text under the prefix of EIP-191, and never a digest', async () => {
  const { agent } = await setUp({ isFunded: false })
  const digest = keccak256('0x01')
  const { signature } = await agent.call('evm.sign_message', { message: digest })
  expect(await recoverMessageAddress({ message: digest, signature })).toBe(agent.evmAddress)
  expect(await recoverMessageAddress({ message: { raw: digest }, signature })).not.toBe(agent.evmAddress)
  expect(await recoverAddress({ hash: digest, signature })).not.toBe(agent.evmAddress)
  expect(await agent.reply('evm.sign_message', { message: 'x'.repeat(32) })).toMatchObject({ code: 'forbidden' })
})

describe('evm.read', () => {
  it('reads a contract, and follows no URL that the contract names', async () => {
    const { agent } = await setUp()
    const balance = {
      contract: 'usdc',
      function: 'function balanceOf(address) view returns (uint256);',
      args: ['self'],
    }
    expect(await agent.call('evm.read', balance)).toEqual({ result: '100000000' })
    expect(await agent.reply('evm.read', { ...balance, contract: PAYEE })).toMatchObject({ code: 'not_found' })
    let requests = 0
    const server = createServer((_, response) => response.end(String(requests++))).listen(0, '127.0.0.1')
    onTestFinished(() => void server.close())
    await once(server, 'listening')
    const args = [[`http://127.0.0.1:${server.address().port}/`]]
    const reply = await agent.reply('evm.read', {
      contract: SHOP,
      function: 'lookUp(string[]) returns (uint256)',
      args,
    })
    expect([reply.code, requests]).toEqual(['skill_failed', 0])
  })

  it('takes a value only if it comes back the same from its encoding', () => {
    const types = ['uint8', 'int16', 'uint256', 'bytes2', 'bytes', 'address', 'uint8[2]', 'int8[]']
    const scalar = fc.oneof(
      fc.integer({ min: -40_000, max: 40_000 }),
      fc.nat(300),
      fc.double(),
      fc.bigInt().map(String),
    )
    const given = fc.oneof(
      scalar,
      fc.array(scalar, { maxLength: 3 }),
      fc.stringMatching(/^0x[0-9a-f]{0,5}$/),
      fc.jsonValue(),
    )
    let taken = 0
    const property = fc.property(fc.constantFrom(...types), given, (type, json) => {
      let value: unknown
      try {
        value = valueFor({ type }, json, TOKEN)
      } catch (error) {
        return error.code === 'invalid_argument'
      }
      taken++
      const [back] = decodeAbiParameters([{ type }], encodeAbiParameters([{ type }], [value]))
      return JSON.stringify(jsonOf(back)) === JSON.stringify(jsonOf(json))
    })
    fc.assert(property, { seed: 1, numRuns: 500 })
    expect(taken).toBeGreaterThan(30)
  })
})

it('reads a list of tokens as typed and as stored, and any other text without a crash', () => {
  const property = fc.property(
    fc.stringMatching(/^T[A-Z]{1,5}$/),
    fc.nat(36),
    fc.string(),
    (symbol, decimals, noise) => {
      const tokens = tokensSchema.parse(`${symbol.toLowerCase()}=${PAYEE}:${decimals}, USDC=${TOKEN}`)
      expect(tokens[0]).toEqual({ symbol, address: lower(PAYEE), decimals })
      expect(tokensSchema.parse(JSON.stringify(tokens))).toEqual(tokens)
      expect(tokensSchema.safeParse(noise).data ?? []).toEqual([])
    },
  )
  fc.assert(property, { seed: 1, numRuns: 50 })
})
