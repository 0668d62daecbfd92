import { numberToHex, parseTransaction } from 'viem'
import { mnemonicToAccount } from 'viem/accounts'
import { describe, expect, it } from 'vitest'
import { Refusal } from '../../../src/networks/evm/rpc.ts'
import { drive } from '../../contracts/rail.ts'
import { accountNamed, ETHER, GWEI, lower, USDC } from '../../support/evm/chain-tools.ts'
import { bothChains, evmRails, INCLUSION_WAIT_MS, pruneStates } from '../../support/evm/rails.ts'

const PAYEE = lower(accountNamed('payee').address)

describe.each(Object.entries(bothChains()))('the EVM rail on %s', (_, open) => {
  async function setUp(confirmations = 1) {
    const chain = await open()
    const { clock, node, start } = evmRails(chain, { confirmations })
    const home = start()
    const world = { wait: () => clock.advance(INCLUSION_WAIT_MS), maxTurns: 4 }
    const payer = drive(world, home.rail)
    await chain.setBaseFee(GWEI)
    await payer.look()
    await chain.transact({ to: home.rail.address, value: ETHER })
    await chain.mint(home.rail.address, 100n)
    await chain.mine(confirmations - 1)
    await payer.look()
    function order(side, key, amount = 30n, asset = 'USDC') {
      const action = side.rail.transfer(asset, PAYEE, side.rail.referenceFor(key))
      const { maxFee } = side.rail.estimate()
      side.journal.set(key, { id: side.journal.size + 1, key, action, amount, maxFee, round: 0, isWanted: true })
    }
    order(payer, 'a')
    const otherWallet = mnemonicToAccount(home.identity.phrase())
    return { chain, node, home, world, payer, order, otherWallet, paid: () => chain.tokens(PAYEE) }
  }

  it('raises both prices of a stuck transaction by over a tenth, within the reserved fee, and pays once', async () => {
    const { chain, node, world, payer, paid } = await setUp()
    await chain.automine(false)
    for (let turn = 0; turn < 10; turn++) await payer.step('a').then(world.wait)
    const tries = [...new Set(node.submitted)].map(parseTransaction)
    expect(tries.length).toBeGreaterThan(2)
    for (const [index, one] of tries.slice(1).entries()) {
      expect(one.nonce).toBe(0)
      expect(one.maxFeePerGas * 10n).toBeGreaterThan(tries[index].maxFeePerGas * 11n)
      expect(one.maxPriorityFeePerGas * 10n).toBeGreaterThan(tries[index].maxPriorityFeePerGas * 11n)
      expect(one.gas * one.maxFeePerGas).toBeLessThanOrEqual(payer.journal.get('a').maxFee)
    }
    await chain.mine()
    const { type, cost } = await payer.finish('a')
    expect([type, await paid(), ETHER - cost.fee]).toEqual(['landed', 30n, await chain.ether(payer.rail.address)])
    expect(payer.ofType('loss')).toEqual([])
  })

  it('knows an earlier try that landed while the node refused the later ones', async () => {
    const { chain, node, world, payer, paid } = await setUp()
    node.fate = () => ({ drop: true })
    for (let turn = 0; turn < 3; turn++) await payer.step('a').then(world.wait)
    const txHash = await chain.rpc('eth_sendRawTransaction', [node.submitted[0]])
    await expect(chain.rpc('eth_sendRawTransaction', [node.submitted[2]])).rejects.toThrow(Refusal)
    expect([await payer.finish('a'), await paid()]).toMatchObject([{ type: 'landed', txHash }, 30n])
  })

  it('sends nothing when gas has become dearer than the reserved fee', async () => {
    const { chain, node, payer } = await setUp()
    await chain.setBaseFee(100_000n * GWEI)
    expect([await payer.finish('a'), node.submitted]).toMatchObject([{ type: 'dropped' }, []])
  })

  it('does not take a transaction that replaced its own for the payment', async () => {
    const { chain, node, payer, otherWallet, paid } = await setUp()
    node.fate = () => ({ drop: true })
    await payer.step('a')
    await chain.transact({ to: otherWallet.address }, otherWallet)
    expect([await payer.finish('a'), await paid()]).toMatchObject([{ type: 'dropped' }, 0n])
    expect(payer.ofType('loss')).toMatchObject([
      { asset: 'ETH', amount: ETHER - (await chain.ether(otherWallet.address)) },
    ])
  })

  it('believes neither a payment nor income that a reorganisation takes back, and pays once', async () => {
    const { chain, payer, paid } = await setUp(3)
    await payer.step('a')
    await chain.mint(payer.rail.address, 7n)
    await payer.look()
    await chain.reorganise(2)
    await chain.mine(2)
    await payer.look()
    expect([await paid(), payer.journal.get('a').end]).toEqual([0n, undefined])
    expect(await payer.finish('a')).toBeUndefined()
    await chain.mine(2)
    expect([await payer.finish('a'), await paid()]).toMatchObject([{ type: 'landed' }, 30n])
    expect([payer.rail.funds('USDC').total, payer.ofType('income').length, payer.ofType('loss')]).toEqual([70n, 2, []])
  })

  it('after a reorganisation deeper than its depth, makes its payment again and writes off lost income', async () => {
    const { chain, payer, paid } = await setUp()
    await payer.finish('a')
    await chain.mint(payer.rail.address, 7n)
    await payer.look()
    await chain.reorganise(2)
    await expect(payer.look()).rejects.toThrow('has undone a confirmed transaction')
    await payer.look()
    expect([await paid(), payer.rail.funds('USDC').total]).toEqual([30n, 70n])
    expect(payer.ofType('loss').filter(({ asset }) => asset === 'USDC')).toMatchObject([{ amount: 7n }])
    expect(payer.ofType('landed')).toHaveLength(1)
  })

  it("pays once when the lost home's transaction still waits for a block, and refuses its key for other terms", async () => {
    const { chain, home, world, payer, order, paid } = await setUp()
    await chain.automine(false)
    await payer.step('a')
    const restored = drive(world, home.restore())
    await restored.look()
    order(restored, 'a')
    await restored.step('a')
    await chain.mine()
    expect([await restored.finish('a'), await paid()]).toMatchObject([{ type: 'landed_earlier' }, 30n])
    order(restored, 'a', 31n)
    expect(await restored.finish('a')).toMatchObject({ type: 'failed', failure: { code: 'conflict' } })
  })

  it('finds token payments in the logs of a node that has pruned its states, and does not guess about others', async () => {
    const { chain, node, home, world, payer, order, paid } = await setUp()
    const invoice = payer.rail.invoice('sale', undefined, 'USDC')
    await chain.mint(accountNamed('faucet').address, 5n)
    await chain.payInvoice(invoice, 5n, 'USDC')
    await payer.finish('a')
    order(payer, 'b', 7n, 'ETH')
    await payer.finish('b')
    pruneStates(node)
    const restored = drive(world, home.restore())
    order(restored, 'a')
    order(restored, 'b', 7n, 'ETH')
    expect([await restored.finish('a'), await paid()]).toMatchObject([{ type: 'landed_earlier' }, 30n])
    expect([await restored.finish('b'), await chain.ether(PAYEE)]).toMatchObject([
      { failure: { code: 'interrupted' } },
      7n,
    ])
    expect(restored.rail.hasArrived(invoice.reference)).toBe(true)
  })

  it('finds what was paid and received in a token that is listed only after a restore', async () => {
    const { chain, home, world, payer, order } = await setUp()
    const invoice = payer.rail.invoice('sale', undefined, 'USDC')
    await chain.mint(accountNamed('faucet').address, 5n)
    await chain.payInvoice(invoice, 5n, 'USDC')
    await payer.finish('a')
    const tokens = []
    const { node, start } = evmRails(chain, { tokens })
    pruneStates(node)
    const restored = drive(world, start(home.identity).restore())
    await restored.look()
    tokens.push(USDC)
    await restored.look()
    order(restored, 'a')
    expect(await restored.finish('a')).toMatchObject({ type: 'landed_earlier' })
    expect([restored.rail.hasArrived(invoice.reference), restored.rail.funds('USDC').total]).toEqual([true, 75n])
  })

  it('finds every payment behind a node that caps its logs, and leaves some out once', async () => {
    const { chain, node, payer, otherWallet } = await setUp()
    const invoice = payer.rail.invoice('sale', undefined, 'USDC')
    await chain.mine(6)
    await chain.mint(accountNamed('faucet').address, 5n)
    await chain.payInvoice(invoice, 5n, 'USDC')
    const head = numberToHex(Number((await chain.rpc('eth_getBlockByNumber', ['latest', false])).number))
    let lags = true
    node.answer = (method, [{ fromBlock, toBlock } = {}]) => {
      if (method !== 'eth_getLogs') return undefined
      if (toBlock - fromBlock > 2) throw new Refusal(method, -32_602, 'range too wide')
      if (toBlock !== head || !lags) return undefined
      lags = false
      return []
    }
    await payer.look()
    expect(payer.ofType('income').slice(2)).toMatchObject([{ income: { amount: 5n, reference: invoice.reference } }])
    expect([lags, payer.rail.address]).toEqual([false, lower(otherWallet.address)])
  })

  it("does not match an invoice with a stranger's payment that copies its reference", async () => {
    const { chain, payer } = await setUp()
    const invoice = payer.rail.invoice('sale')
    await chain.payInvoice({ ...invoice, secret: invoice.reference }, 1n, 'ETH')
    await chain.payInvoice(invoice, 5n, 'ETH')
    await payer.look()
    const incomes = payer.ofType('income').map(({ income }) => [income.amount, income.reference])
    expect(incomes.slice(2)).toEqual([
      [1n, undefined],
      [5n, invoice.reference],
    ])
  })
})
