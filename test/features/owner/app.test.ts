import { expect, onTestFinished, test } from 'vitest'
import { openHome } from '../../../src/agent/home.ts'
import { openOwnerApp } from '../../../src/agent/owner-app.ts'
import { readHomeRecord } from '../../../src/base/store/home.ts'
import { AgentError } from '../../../src/base/values/errors.ts'
import { silentLog } from '../../../src/base/values/log.ts'
import { stopCore } from '../../../src/core/gate/core.ts'
import { FREE_GUESSES, Guesses } from '../../../src/features/owner/app/guesses.ts'
import { LONGEST_SESSION_MS, TOKEN_LIFETIME_MS, ViewSessions } from '../../../src/features/owner/app/sessions.ts'
import { tempDir } from '../../support/core.ts'
import { ownerNetwork } from '../../support/owners.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

function appOn({ local }, home = tempDir(), options = {}) {
  const app = openOwnerApp({ home, local, log: silentLog, ...options })
  onTestFinished(() => app.close())
  return (method, args = {}) => app.request(method, JSON.stringify(args))
}

test('without the token of an unlock, a caller can neither approve nor read', async () => {
  const network = ownerNetwork()
  const request = appOn(network)
  expect(await request('state')).toEqual({ ok: true, result: { stage: 'new', asks_network: true } })
  expect(await request('create', { passphrase: 'seven c' })).toMatchObject({ code: 'invalid_argument' })
  const { token, address } = (await request('create', { passphrase: 'eight ch', network: 'local' })).result
  const agent = await network.agent({ settings: { owner: address } })
  const { approval_id: id } = await agent.call('meta.configure', { key: 'per_tx_limit', value: 60 })
  const approve = { skill: 'device.approve', params: { agent: agent.address, id } }
  const read = { skill: 'device.call', params: { agent: agent.address, skill: 'chat.history' } }

  expect(await request('state')).toEqual({ ok: true, result: { stage: 'locked', asks_network: true } })
  expect(await request('create', { passphrase: 'another one' })).toMatchObject({ code: 'conflict' })
  expect(await request('unlock', { passphrase: 'another one' })).toMatchObject({ code: 'locked' })
  for (const wrong of [undefined, '', token.slice(1)]) {
    for (const [method, args] of [['begin', approve], ['begin', read], ['poll'], ['renew'], ['lock']]) {
      expect(await request(method, { ...args, token: wrong })).toMatchObject({ code: 'locked' })
    }
  }
  expect(agent.core.approvals.count()).toBe(1)

  await request('begin', { ...approve, token })
  await expect
    .poll(async () => (await request('poll', { token })).result.events)
    .toMatchObject([{ reply: { ok: true } }])
  await request('lock', { token })
  expect(await request('poll', { token })).toMatchObject({ code: 'locked' })
  expect(await request('unlock', { passphrase: 'eight ch' })).toEqual({
    ok: true,
    result: { address, network: 'local', token: expect.any(String) },
  })
})

test('each unlock gives the phrase of a new key again, until the key is first used', async () => {
  const network = ownerNetwork()
  const [home, passphrase] = [tempDir(), 'eight ch']
  const closed = openOwnerApp({ home, local: network.local, log: silentLog })
  const { phrase } = (await closed.request('create', JSON.stringify({ passphrase, network: 'local' }))).result
  await closed.close()

  const request = appOn(network, home)
  await request('begin', { token: 'wrong', skill: 'device.agents', params: {} })
  const { token, ...again } = (await request('unlock', { passphrase })).result
  expect(again.phrase.split(' ')).toHaveLength(24)
  expect(again.phrase).toBe(phrase)
  await request('begin', { token, skill: 'device.agents', params: {} })
  expect((await request('unlock', { passphrase })).result.phrase).toBeUndefined()

  const restored = await appOn(network)('create', { passphrase, phrase, network: 'local' })
  expect(restored).toMatchObject({ ok: true, result: { phrase: undefined } })
})

test('a key moves to another network only when unlocked and without agents, and keeps its address', async () => {
  const network = ownerNetwork()
  const home = tempDir()
  const request = appOn(network, home)
  const passphrase = 'eight ch'
  for (const choice of [
    { network: 'mainnet' },
    { network: 'logos', messaging_config: '{"mode":' },
    { network: 'local', messaging_config: 'logos.dev' },
  ]) {
    expect(await request('create', { passphrase, ...choice })).toMatchObject({ code: 'invalid_argument' })
  }
  const first = (await request('create', { passphrase, network: 'logos', messaging_config: ' logos.dev ' })).result
  expect(await readHomeRecord(home)).toMatchObject({ network: 'logos', connection: { messagingConfig: 'logos.dev' } })

  expect(await request('change_network', { token: 'guess', network: 'local' })).toMatchObject({ code: 'locked' })
  expect(await request('change_network', { token: first.token, network: 'local' })).toMatchObject({ ok: true })
  expect(await request('poll', { token: first.token })).toMatchObject({ code: 'locked' })
  const { token, ...moved } = (await request('unlock', { passphrase })).result
  expect(moved).toEqual({ address: first.address, network: 'local', phrase: first.phrase })
  expect((await readHomeRecord(home)).connection).not.toHaveProperty('messagingConfig')

  const agent = await network.agent({ settings: { owner: first.address } })
  await request('begin', { token, skill: 'device.use', params: { agent: agent.address } })
  await expect.poll(async () => (await request('poll', { token })).result.events).toHaveLength(1)
  expect(await request('change_network', { token, network: 'logos' })).toMatchObject({ code: 'conflict' })
})

test('changed messaging settings are kept whole, and never in the clear', async () => {
  const home = tempDir()
  const request = appOn(ownerNetwork(), home)
  const [passphrase, messagingConfig] = ['eight ch', '{"nodekey":"a secret"}']
  const { token } = (await request('create', { passphrase, network: 'local' })).result
  await request('change_network', { token, network: 'logos', messaging_config: messagingConfig })
  expect((await readHomeRecord(home)).connection).toEqual({ messagingConfig: '{}' })
  const { core, record } = await openHome({ home, role: 'owner', passphrase })
  await stopCore(core)
  expect(record).toMatchObject({ network: 'logos', connection: { messagingConfig } })
})

test("the host's choice of a network stands", async () => {
  const request = appOn(ownerNetwork(), tempDir(), { network: 'local' })
  expect((await request('state')).result.asks_network).toBe(false)
  const { token, network } = (await request('create', { passphrase: 'eight ch', network: 'logos' })).result
  expect(network).toBe('local')
  expect(await request('change_network', { token, network: 'logos' })).toMatchObject({ code: 'conflict' })
})

test('a home with no passphrase cannot be unlocked by any', async () => {
  const network = ownerNetwork()
  const plain = await network.device()
  await plain.close()
  expect(await appOn(network, plain.home)('unlock', { passphrase: 'anything' })).toMatchObject({ code: 'forbidden' })
})

test('wrong passphrases are slowed, also across a restart', async () => {
  const clock = new VirtualClock()
  const path = `${tempDir()}/failed`
  const wrong = () => Promise.reject(new AgentError('locked', 'Wrong.'))
  const right = async () => 'in'
  const guesses = new Guesses(path, clock)
  for (let n = 0; n < FREE_GUESSES; n++) await expect(guesses.attempt(wrong)).rejects.toMatchObject({ code: 'locked' })
  await expect(guesses.attempt(right)).rejects.toThrow('Try again in 5 s')
  await clock.advance(5000)
  await expect(guesses.attempt(wrong)).rejects.toMatchObject({ code: 'locked' })
  const restarted = new Guesses(path, clock)
  await expect(restarted.attempt(right)).rejects.toThrow('Try again in 10 s')
  await clock.advance(10_000)
  expect(await restarted.attempt(right)).toBe('in')
  await expect(restarted.attempt(wrong)).rejects.toMatchObject({ code: 'locked' })
})

test('a token ends unless it is renewed, also over a sleep, and renewals end too', async () => {
  const clock = new VirtualClock()
  const sessions = new ViewSessions(clock, () => {})
  const poll =
    ({ token }) =>
    () =>
      sessions.poll({ token, after: 0 })
  const [idle, busy] = [sessions.open(null), sessions.open(null)]
  await clock.advance(TOKEN_LIFETIME_MS - 1)
  expect(poll(idle)).not.toThrow()
  sessions.renew(busy.token)
  await clock.advance(1)
  expect(poll(idle)).toThrow('locked')
  for (let passedMs = TOKEN_LIFETIME_MS; passedMs < LONGEST_SESSION_MS; passedMs += TOKEN_LIFETIME_MS / 2) {
    sessions.renew(busy.token)
    await clock.advance(TOKEN_LIFETIME_MS / 2)
  }
  expect(poll(busy)).toThrow('locked')
  const sleeper = sessions.open(null)
  clock.jump(TOKEN_LIFETIME_MS)
  expect(poll(sleeper)).toThrow('locked')
  expect(sessions.isIdle).toBe(true)
})
