import { describe, expect, it } from 'vitest'
import { proofOf } from '../../../src/networks/evm/action.ts'
import { evmAgents } from '../../support/evm/agents.ts'
import { sharedAnvil } from '../../support/evm/anvil.ts'
import { accountNamed, dataFor, FAUCET, lower, SHOP, TOKEN } from '../../support/evm/chain-tools.ts'
import { invoiceOf } from '../../support/evm/rails.ts'

const anvil = sharedAnvil()

async function setUp(options = {}) {
  const chain = await anvil()
  return { chain, agent: await evmAgents(chain).agent(options) }
}

describe('contract watchers', () => {
  const INBOX = {
    name: 'inbox',
    contract: SHOP,
    event: 'event Message(address indexed to, address sender, string text)',
    where: { to: 'self' },
  }

  async function withInbox(more) {
    const { chain, agent } = await setUp({ isFunded: false })
    await chain.mint(FAUCET.address, 100_000_000n)
    await chain.transact({ to: TOKEN, data: dataFor('approve', SHOP, 100_000_000n) })
    await agent.call('evm.watch', { ...INBOX, ...more })
    const post = (text, amount = 0n, times = 1n, to = agent.evmAddress) =>
      chain.transact({ to: SHOP, data: dataFor('post', TOKEN, to, amount, text, times) })
    /** Its events, once it has read all that is `depth` blocks deep. */
    async function eventsOf(reader, depth = 1) {
      await chain.mine()
      const head = Number((await chain.rpc('eth_getBlockByNumber', ['latest', false])).number)
      await expect
        .poll(async () => (await reader.call('evm.watchers')).watchers[0].read_to_block)
        .toBe(head - depth + 1)
      return (await reader.call('evm.events', { name: 'inbox' })).events
    }
    return { chain, agent, post, eventsOf }
  }

  it('keep each event once it is deep enough, once across a kill, and mark one that a deep reorganisation undoes', async () => {
    const { chain, agent, post, eventsOf } = await withInbox({ confirmations: 3 })
    await post('shallow')
    expect(await eventsOf(agent, 3)).toEqual([])
    await chain.reorganise(2)
    await post('first')
    await post('for another', 0n, 1n, FAUCET.address)
    expect(await eventsOf(agent, 3)).toMatchObject([{ data: { text: 'first', sender: FAUCET.address } }])
    const again = await agent.killAndRestart()
    await post('second')
    await chain.mine()
    expect((await eventsOf(again, 3)).map(({ data }) => data.text)).toEqual(['first', 'second'])
    await chain.reorganise(3)
    expect((await eventsOf(again, 3)).map(({ removed }) => removed)).toEqual([false, true])
    expect(again.notices).toContainEqual(expect.objectContaining({ text: expect.stringContaining('undone 1 events') }))
  })

  it('as a paid inbox, keep only what was paid for, and wake a routine', async () => {
    const { chain, agent, post, eventsOf } = await withInbox({ min_payment: '1 USDC' })
    await agent.call('watch.add', { name: 'mail', on: 'contract', contract_watcher: 'inbox' })
    await post('cheap', 999_999n)
    const { reference, secret } = await invoiceOf(chain, agent.core.identity, 'sale')
    const accessList = [{ address: FAUCET.address, storageKeys: [reference, proofOf(secret, lower(FAUCET.address))] }]
    await chain.transact({
      to: SHOP,
      data: dataFor('post', TOKEN, agent.evmAddress, 1_000_000n, 'a price', 1n),
      accessList,
    })
    await post('thrice for two', 2_000_000n, 3n)
    const paid = { data: { text: 'thrice for two' }, paid: '2000000', asset: 'USDC' }
    expect(await eventsOf(agent)).toMatchObject([paid, paid])
    await expect.poll(() => agent.notices.find(({ kind }) => kind === 'watch')?.text).toContain('evm.events {"after":0')
  })
})

describe('EVM strategies', () => {
  const amount = { arg: 'amount', max: '10000000' }
  const DEPOSIT = {
    name: 'save',
    abi: ['approve(address spender, uint256 amount)', 'deposit(address token, uint256 amount)'],
    calls: [
      { contract: 'USDC', function: 'approve', args: [SHOP, amount] },
      { contract: SHOP, function: 'deposit', args: [TOKEN, amount] },
    ],
  }

  async function activate(agent, definition) {
    const { name, digest } = await agent.call('evm.draft_strategy', definition)
    const { approval_id } = await agent.call('evm.activate_strategy', { name, digest })
    agent.owner.approve(approval_id)
    return agent.job(approval_id)
  }

  it('run only between the approval of that very draft and its retirement, and within their bounds', async () => {
    const { chain, agent } = await setUp()
    const run = (given) =>
      agent.reply('evm.run_strategy', { name: 'save', args: { amount: given }, idempotency_key: given })
    const { digest } = await agent.call('evm.draft_strategy', DEPOSIT)
    expect((await run('1')).error).toContain('is a draft')
    const { approval_id } = await agent.call('evm.activate_strategy', { name: 'save', digest })
    await agent.call('evm.draft_strategy', { ...DEPOSIT, calls: DEPOSIT.calls.slice(0, 1) })
    agent.owner.approve(approval_id)
    await expect(agent.job(approval_id)).rejects.toThrow('another digest')

    expect(await activate(agent, DEPOSIT)).toMatchObject({ state: 'active', arguments: ['amount'] })
    expect((await run('10000001')).error).toContain('at most 10000000')
    const made = await run('2000000')
    expect(made.result.calls).toMatchObject([
      { asset: 'USDC', amount: '2000000' },
      { asset: 'ETH', amount: '0' },
    ])
    expect([await run('2000000'), await chain.tokens(SHOP)]).toEqual([made, 2_000_000n])
    expect((await agent.balances()).USDC.spent_in_period).toBe('2000000')
    await agent.expectTrueBooks()
    await agent.call('evm.retire_strategy', { name: 'save' })
    expect((await run('3')).error).toContain('is retired')
  })

  it('never fail with a code that says that nothing was paid, once a call has paid', async () => {
    const { chain, agent } = await setUp()
    const transfer = (amount) => ({ contract: 'USDC', function: 'transfer', args: [SHOP, amount] })
    const calls = [transfer('1000000'), transfer('500000000')]
    await activate(agent, { name: 'two', abi: ['transfer(address to, uint256 amount)'], calls })
    expect(await agent.core.gate.call(agent.owner.caller, 'evm.run_strategy', { name: 'two' })).toMatchObject({
      code: 'interrupted',
      error: expect.stringContaining('those before it stand'),
    })
    expect(await chain.tokens(SHOP)).toBe(1_000_000n)
  })

  it('count an allowance as a spend, and go on after its approval and a kill', async () => {
    const { chain, agent } = await setUp()
    await activate(agent, DEPOSIT)
    const held = await agent.call('evm.run_strategy', { name: 'save', args: { amount: 6_000_000 } })
    expect(held).toMatchObject({ status: 'needs_owner_approval', amount: '6000000', asset: 'USDC', calls: [] })
    const again = await agent.killAndRestart()
    again.owner.approve(held.approval_id)
    expect([(await again.job(held.job_id)).calls.length, await chain.tokens(SHOP)]).toEqual([2, 6_000_000n])
    await again.expectTrueBooks()
  })

  it('cannot move money in a way that the limits would not count', async () => {
    const { agent } = await setUp()
    const other = accountNamed('another token').address
    const drafts = [
      ['setApprovalForAll(address, bool)', other, [SHOP, true]],
      ['approve(address, uint256)', other, [SHOP, 1]],
      ['approve(address, address, uint160, uint48)', other, [TOKEN, SHOP, 1, 1]],
      ['increaseAllowance(address, uint256)', 'USDC', [SHOP, 1]],
      ['transfer(address, uint256)', 'USDC', [{ arg: 'anyone' }, 1]],
    ]
    for (const [signature, contract, args] of drafts) {
      const calls = [{ contract, function: signature, args }]
      const { error } = await agent.reply('evm.draft_strategy', { name: 'x', abi: [signature], calls })
      expect(error).toMatch(/where the limits count them|could send money anywhere/)
    }
    const unlimited = { ...DEPOSIT.calls[0], args: [SHOP, String(2n ** 256n - 1n)] }
    await activate(agent, { ...DEPOSIT, calls: [unlimited] })
    expect(await agent.reply('evm.run_strategy', { name: 'save' })).toMatchObject({ code: 'insufficient_funds' })
  })
})
