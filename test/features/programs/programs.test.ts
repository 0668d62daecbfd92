import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { HOUR_MS } from '../../../src/base/async/clock.ts'
import { formatAmount } from '../../../src/base/values/amount.ts'
import { MAX_BINARY_BYTES } from '../../../src/features/programs/deploy.ts'
import { LocalBus } from '../../../src/networks/embedded/bus.ts'
import { sha256 } from '../../../src/networks/logos/wallet/ids.ts'
import { SEGMENT_BYTES } from '../../../src/networks/logos/wallet/releases/0.5.ts'
import { RELEASE_NAMES, testEconomy } from '../../support/money.ts'
import { programBinary } from '../../support/program-binary.ts'

const EXECUTED = { result: { status: 'executed', tx_hash: expect.any(String) } }
/** A deployment on 0.5 is several transactions, and the wallet reports the hash of none. */
const DEPLOYED = { result: { status: 'executed' } }
const GREEDY = '99'.repeat(32)
const programs = {
  /** Moves all that its signers hold into its first account. */
  [GREEDY]: ([pocket, ...others]) => {
    for (const account of others.filter(({ signed }) => signed)) {
      pocket.balance += account.balance
      account.balance = 0n
    }
  },
}

const govern = (variant, type, value) => ({
  program_id: 'governance',
  instruction: { variant, fields: [{ type, value }] },
  params: { accounts: ['seed:p1', 'self'] },
})
const [propose, vote] = [govern(0, 'string', 'Plant trees'), govern(1, 'bool', true)]
const tally = async (agent) =>
  (await agent.call('program.query', { program_id: 'governance', params: '{"seed":"p1"}' })).state.value
const grab = (spend) => ({ program_id: GREEDY, instruction: [0], accounts: ['seed:pocket', 'self'], spend })

function putFile(agent, name, content) {
  mkdirSync(join(agent.home, 'files'), { recursive: true })
  writeFileSync(join(agent.home, 'files', name), content)
}

describe.each(RELEASE_NAMES)('programs on lez_core %s', (release) => {
  it('proposes and votes, and reports a second vote as failed', async () => {
    const { agent, clock } = testEconomy({ release })
    const [first, second] = [await agent(), await agent()]
    expect(await first.reply('program.call', propose)).toMatchObject(EXECUTED)
    for (const voter of [first, second]) expect(await voter.reply('program.call', vote)).toMatchObject(EXECUTED)
    expect(await clock.until(first.reply('program.call', vote), 500)).toMatchObject({ code: 'payment_failed' })
    expect(await tally(second)).toMatchObject({ title: 'Plant trees', yes: 2, no: 0 })
  })

  it('does not report a second vote as executed when someone else votes in the same block', async () => {
    const { agent, chain, clock, watch } = testEconomy({ release })
    const [twice, other] = [await agent(), await agent()]
    for (const call of [propose, vote]) await twice.call('program.call', call)
    chain.blockMs = 1000
    const sent = watch()
    const voting = [twice, other].map((voter) => voter.reply('program.call', vote))
    await expect.poll(() => sent.length).toBe(2)
    const [refused, taken] = await clock.until(Promise.all(voting), 500)
    const unknown = { code: 'interrupted', error: expect.stringContaining('does not say whether') }
    expect(refused).toMatchObject(release === '0.4' ? { code: 'payment_failed' } : unknown)
    expect(taken).toMatchObject(release === '0.4' ? EXECUTED : unknown)
    expect(await tally(other)).toMatchObject({ yes: 2 })
  })

  it('loses no more than the declared sum to a program that takes all that its signer holds', async () => {
    const { agent, chain } = testEconomy({ release, programs })
    const caller = await agent({ notes: [100] })
    chain.mint(caller.rail.profile().signer, 500n)
    chain.mint(caller.rail.profile().deposit, 400n)
    expect(await caller.call('program.call', grab(1))).toMatchObject({ status: 'executed', amount: '1' })
    expect(await caller.status()).toMatchObject({ balance: '999', allowance_left: '499' })
    const { public_account } = await caller.call('wallet.address')
    expect(await caller.reply('program.call', { ...grab(0), accounts: [public_account] })).toMatchObject({
      code: 'invalid_argument',
    })

    const { approval_id } = await caller.call('program.call', grab(80))
    expect(caller.core.approvals.pending()[0].terms).toMatchObject({
      amount: '80',
      program_id: GREEDY,
      instruction: '00000000',
    })
    caller.owner.approve(approval_id)
    expect(await caller.outcome(approval_id)).toMatchObject(EXECUTED)
    expect(await caller.balance()).toBe('919')
  })

  it('does not call a repeat failed because the sequencer is silent, when the first call was made', async () => {
    const economy = testEconomy({ release, programs })
    const { sequencer } = economy.chain
    let isSilent = false
    economy.chain.sequencer = (body) => (isSilent ? Promise.reject(new Error('It is down.')) : sequencer(body))
    const caller = await economy.agent({ notes: [100] })
    const call = { ...grab(10), idempotency_key: 'once' }
    expect(await caller.reply('program.call', call)).toMatchObject(EXECUTED)
    isSilent = true
    const repeat = await caller.reply('program.call', call)
    expect(repeat).toMatchObject({ code: 'interrupted', error: expect.stringContaining('has been made') })
    expect(await caller.reply('program.call', grab(10))).toMatchObject({ code: 'unavailable' })
    isSilent = false
    expect(await caller.reply('program.call', call)).toMatchObject(EXECUTED)
    expect(await caller.balance()).toBe('90')
  })

  it('counts only what the program took', async () => {
    const caller = await testEconomy({ release }).agent({ notes: [100] })
    expect(await caller.call('program.call', { ...propose, spend: 30 })).toMatchObject({ amount: '0' })
    expect(await caller.status()).toMatchObject({ balance: '100', available: '100', allowance_left: '500' })
  })

  it('never repeats a call: one that is absent is taken back, and one whose reply is lost is found', async () => {
    const { agent, clock, watch } = testEconomy({ release, programs })
    const caller = await agent({ notes: [100] })
    watch((_, { kind }) => (kind === 'call' ? { delayMs: HOUR_MS } : undefined))
    expect(await clock.until(caller.reply('program.call', grab(10)), 500)).toMatchObject({ code: 'payment_failed' })
    watch(() => ({ loseReply: true }))
    expect(await caller.call('program.call', grab(7))).toMatchObject({ status: 'executed', amount: '7' })
    await caller.call('program.call', { ...propose, spend: 30 })
    await clock.advance(HOUR_MS)
    expect(await caller.balance()).toBe('93')
    expect((await caller.history()).filter(({ direction }) => direction === 'in')).toHaveLength(1)
  })

  it('does not run a call again that may have run before a restore', async () => {
    const caller = await testEconomy({ release, programs }).agent({ notes: [200] })
    const { approval_id } = await caller.call('program.call', grab(80))
    const restore = caller.backUp()
    caller.owner.approve(approval_id)
    await caller.outcome(approval_id)
    const restored = await restore()
    restored.owner.approve(approval_id)
    expect(await restored.outcome(approval_id)).toMatchObject({ code: 'interrupted' })
    expect(await restored.balance()).toBe('120')
  })

  it('does not charge a dropped call with what a lost home spent after taking it back', async () => {
    const { agent, chain, clock } = testEconomy({ release, programs })
    const [caller, payee] = [await agent({ notes: [200] }), await agent()]
    let restore: () => Promise<typeof caller>
    chain.fate = ({ kind }) => {
      if (kind === 'call') restore = caller.backUp()
      return { drop: kind === 'call' }
    }
    expect(await clock.until(caller.reply('program.call', grab(10)), 500)).toMatchObject({ code: 'payment_failed' })
    await clock.until(caller.send(payee, 7))
    const restored = await restore()
    expect(await restored.balance()).toBe('193')
    const spent = (await restored.history()).filter(({ direction }) => direction === 'out')
    expect(spent.filter(({ state }) => state === 'executed')).toMatchObject([{ amount: '7' }])
  })

  it("does not take a lost home's later call for the one that it had taken back", async () => {
    const { agent, chain, clock } = testEconomy({ release, programs })
    const caller = await agent({ notes: [200] })
    let restore: () => Promise<typeof caller>
    chain.fate = ({ kind }) => {
      if (kind === 'call') restore = caller.backUp()
      return { drop: kind === 'call' }
    }
    const dropped = { ...grab(10), idempotency_key: 'dropped' }
    expect(await clock.until(caller.reply('program.call', dropped), 500)).toMatchObject({ code: 'payment_failed' })
    chain.fate = () => ({})
    await clock.until(caller.call('program.call', grab(7)))
    const restored = await restore()
    expect(await restored.balance()).toBe('193')
    expect(await restored.reply('program.call', dropped)).toMatchObject({ code: 'interrupted' })
  })

  it('does not spend again under the same key after a restore from the phrase', async () => {
    const caller = await testEconomy({ release, programs }).agent({ notes: [200] })
    const call = { ...grab(10), idempotency_key: 'k' }
    await caller.call('program.call', call)
    const restored = await caller.fromPhrase({})
    expect(await restored.reply('program.call', call, {}, restored.owner.caller)).toMatchObject({ code: 'interrupted' })
    expect(await restored.balance()).toBe('190')
  })

  it('deploys a program, which can then be called and read', async () => {
    const agent = await testEconomy({ release }).agent()
    const binary = programBinary(2 * SEGMENT_BYTES)
    putFile(agent, 'a.bin', binary)
    const params = { binary_path: 'a.bin', image_id: sha256('local/image', binary) }
    const { program_id } = await agent.call('program.deploy', params)
    await agent.call('program.call', { program_id, instruction: '0xCAFEF00D', accounts: ['seed:state'] })
    expect(await agent.call('program.query', { program_id, account: 'seed:state' })).toMatchObject({
      state: { data: 'cafef00d' },
    })
    expect(await agent.reply('program.deploy', params)).toMatchObject(DEPLOYED)
  })

  it('says that a stamp has been made, when only the search for its block has failed', async () => {
    const notary = await testEconomy({ release }).agent({ notes: [100] })
    notary.rail.programs.notary.find = () => Promise.reject(new Error('The sequencer is down.'))
    const reply = await notary.reply('notary.stamp', { data: 'the deed' })
    expect(reply).toMatchObject({ code: 'interrupted', error: expect.stringContaining('has been made') })
  })

  it('stamps content, and a third party with no wallet verifies the receipt', async () => {
    const { agent, start, clock } = testEconomy({ release })
    const notary = await agent({ notes: [5], limits: null })
    putFile(notary, 'deed.txt', 'the deed')
    const stamped = await notary.reply('notary.stamp', { path: 'deed.txt' })
    const { receipt, time } = stamped.result
    expect(await notary.status()).toMatchObject({ balance: '5', spent_in_period: '0' })

    const stranger = await start({ bus: new LocalBus(clock) })
    const verify = (params) => stranger.call('notary.verify', params)
    expect(await verify({ receipt: JSON.stringify(stamped), data: 'the deed' })).toMatchObject({
      valid: true,
      content_checked: true,
      time,
    })
    expect(await verify({ receipt, data: 'another deed' })).toMatchObject({ valid: false })
    for (const change of [{ digest: sha256('another deed') }, { block: receipt.block - 1 }, { block: 10_000 }]) {
      expect(await verify({ receipt: { ...receipt, ...change } })).toMatchObject({ valid: false })
    }
  })

  describe('strategies', () => {
    const template = {
      name: 'vote',
      program_id: 'governance',
      variant: 1,
      accounts: [{ name: 'proposal', allowed: ['seed:p1'] }, 'self'],
      fields: [{ name: 'approve', type: 'bool' }],
      postcondition: { path: 'value.yes', is: 'increased' },
    }
    const run = (agent, args = {}, more = {}) =>
      agent.reply('strategy.run', { name: 'vote', args: { proposal: 'seed:p1', approve: true, ...args }, ...more })

    async function voter(changes = {}) {
      const economy = testEconomy({ release })
      const agent = await economy.agent({ notes: [100] })
      await agent.call('program.call', propose)
      await agent.call('strategy.define', { ...template, ...changes }, {}, agent.owner.caller)
      return { ...economy, agent }
    }

    it('runs only with the arguments that it allows, and needs the owner when the model drafts it', async () => {
      const { agent } = await voter()
      const model = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: false }
      expect(await agent.call('strategy.define', template, {}, model)).toMatchObject({ status: 'needs_owner_approval' })
      expect(await run(agent, { proposal: 'seed:p2' })).toMatchObject({ code: 'forbidden' })
      expect(await run(agent, {}, { spend: 1 })).toMatchObject({ code: 'forbidden' })
      expect(await run(agent, { approve: 'perhaps' })).toMatchObject({ code: 'invalid_argument' })
      expect(await run(agent, { extra: 1 })).toMatchObject({ error: expect.stringContaining('proposal, approve') })
      expect(await run(agent)).toMatchObject(EXECUTED)
      expect((await agent.call('strategy.list')).strategies).toMatchObject([{ succeeded: 1, failed: 0, enabled: true }])
    })

    it('fails a run whose postcondition does not hold, and is disabled after three failures', async () => {
      const { agent, clock } = await voter()
      expect(await run(agent, { approve: false })).toMatchObject({ error: expect.stringContaining('postcondition') })
      for (const _ of [2, 3]) await clock.until(run(agent), 500)
      expect(await run(agent)).toMatchObject({ error: expect.stringContaining('failed 3 times in a row') })
      expect(agent.notices.at(-1).kind).toBe('strategy')
      expect(await agent.call('strategy.enable', { name: 'vote' })).toMatchObject({ status: 'needs_owner_approval' })
      expect(await agent.call('strategy.enable', { name: 'vote' }, {}, agent.owner.caller)).toMatchObject({
        enabled: true,
        failed: 3,
      })
    })

    it.each([
      ['strategy.disable', { name: 'vote' }],
      ['strategy.remove', { name: 'vote' }],
      ['meta.configure', { key: 'strategies_enabled', value: false }],
    ])('takes back its waiting runs on %s', async (skill, params) => {
      const { agent } = await voter({ max_spend: 80 })
      const { approval_id } = (await run(agent, {}, { spend: 80 })).result
      await agent.call(skill, params, {}, skill === 'strategy.remove' ? agent.owner.caller : undefined)
      expect(await agent.outcome(approval_id)).toMatchObject({ code: 'canceled' })
      expect(await run(agent)).toMatchObject({ ok: false })
    })
  })
})

describe('fees on lez_core 0.5', () => {
  it('judges a call by the most that its fee can be, and counts what it was, also when the call fails', async () => {
    const { agent } = testEconomy({ baseFee: 8n })
    const tight = await agent({ notes: [20_000_000], limits: [16_000_000, 1e9] })
    expect(await tight.call('program.call', propose)).toMatchObject({ status: 'needs_owner_approval' })

    const caller = await agent({ notes: [20_000_000], limits: [17_000_000, 1e9] })
    const { fee } = await caller.call('program.call', propose)
    expect(Number(fee)).toBeGreaterThan(0)
    expect(await caller.reply('program.call', propose)).toMatchObject({
      error: expect.stringContaining(`It cost ${formatAmount(fee)}`),
    })
    expect(await caller.status()).toMatchObject({
      balance: String(20_000_000 - 2 * fee),
      spent_in_period: String(2 * fee),
    })
    expect(await caller.history()).toMatchObject([
      { state: 'failed', fee },
      { state: 'executed', fee },
      { direction: 'in' },
    ])
  })

  it('does not take the approval of a call, which names no fee, for an approval of its fee', async () => {
    const caller = await testEconomy({ baseFee: 8n }).agent({ notes: [20_000_000] })
    const model = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: true }
    const { approval_id } = await caller.call('program.call', propose, {}, model)
    caller.owner.approve(approval_id)
    expect(await caller.outcome(approval_id)).toMatchObject({ result: { status: 'needs_owner_approval' } })
    expect(caller.core.approvals.pending()).toMatchObject([{ terms: { max_fee: expect.stringMatching(/^16\d{6}$/) } }])
  })

  it('deploys on a chain that takes minutes to include a transaction', async () => {
    const { agent, chain, clock } = testEconomy()
    const deployer = await agent()
    putFile(deployer, 'a.bin', programBinary(100))
    chain.blockMs = 180_000
    expect(await clock.until(deployer.reply('program.deploy', { binary_path: 'a.bin' }), 30_000)).toMatchObject(
      DEPLOYED,
    )
  })

  it('counts the fee of a deployment', async () => {
    const agent = await testEconomy({ baseFee: 8n }).agent({ notes: [1e8], limits: [1e8, 1e8] })
    putFile(agent, 'a.bin', programBinary(4, 4))
    expect(await agent.call('program.deploy', { binary_path: 'a.bin' })).toMatchObject({ fee: '3288' })
    expect(await agent.status()).toMatchObject({ balance: String(1e8 - 3288), spent_in_period: '3288' })
  })
})

it('deploys the largest binary, and refuses a larger one, a bare ELF, and a file outside the files folder', async () => {
  const agent = await testEconomy().agent()
  const deploy = (content) => {
    putFile(agent, 'a.bin', content)
    return agent.reply('program.deploy', { binary_path: 'a.bin' })
  }
  expect(await deploy(programBinary(MAX_BINARY_BYTES - 36, 4))).toMatchObject(DEPLOYED)
  expect(await deploy(Buffer.alloc(MAX_BINARY_BYTES + 1))).toMatchObject({ code: 'limit_exceeded' })
  expect(await deploy('\x7fELF')).toMatchObject({ error: expect.stringContaining('bare ELF') })
  expect(await agent.reply('program.deploy', { binary_path: '../wallet/storage-1.json' })).toMatchObject({
    code: 'forbidden',
  })
})

it('goes on paying while the signer of a call cannot be registered, and fails that call', async () => {
  const { agent, clock, watch } = testEconomy({ release: '0.4' })
  watch((_, { kind }) => ({ drop: kind === 'register' }))
  const [caller, payee] = [await agent({ notes: [100] }), await agent()]
  const calling = caller.reply('program.call', propose)
  await expect.poll(async () => (await caller.status()).pending_payments).toBe(1)
  const sending = caller.send(payee, 10)
  await clock.advance(60_000)
  expect(await payee.balance()).toBe('10')
  expect(await sending).toMatchObject(EXECUTED)
  expect(await calling).toMatchObject({ code: 'payment_failed', error: expect.stringContaining('registered') })
})

it('reads no file for a peer', async () => {
  const agent = await testEconomy().agent({ settings: { offers: 'program.deploy=0,notary.stamp=0' } })
  putFile(agent, 'private.txt', 'mine')
  const peer = { kind: 'peer', address: 'someone' }
  for (const skill of ['program.deploy', 'notary.stamp']) {
    expect(await agent.reply(skill, { path: 'private.txt' }, {}, peer)).toMatchObject({ code: 'forbidden' })
  }
})
