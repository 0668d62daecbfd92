import assert from 'node:assert/strict'
import { join } from 'node:path'
import { setTimeout as realSleep } from 'node:timers/promises'
import { startAgent } from '../../src/agent/agent.ts'
import { HOUR_MS, MINUTE_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import type { JsonObject } from '../../src/base/values/json.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import { LocalNetwork } from '../../src/networks/embedded/network.ts'
import { TIMINGS } from '../../src/networks/timings.ts'
import { VirtualClock } from '../../test/support/virtual-clock.ts'
import { type Call, echo, type Lab } from './lab.ts'
import { figure, inTurns, plainRow, type Row, ratioRow, timed } from './measure.ts'

const IN_A_ROW = 1000
const ROUNDS = 20
const IN_AN_HOUR = 10_000
const IN_FLIGHT = 500
const FUNDS = 1_000_000
const LIMITS = { per_tx_limit: FUNDS, per_period_limit: FUNDS }
const PUBLIC_RATE_LIMIT = { messages: 100, periodMs: 10 * MINUTE_MS }

/** Two sellers in processes of their own, one free and one with a tab, take turns. */
export async function tabAgainstFree(lab: Lab): Promise<Row[]> {
  const free = await lab.up('free', ['--offer', 'agent.echo=0'])
  const paid = await lab.up('paid', ['--offer', 'agent.echo=1'])
  const buyer = await lab.agent('buyer', { fund: FUNDS, settings: LIMITS })
  const call: Call = buyer.call
  await call('tab.open', { agent_address: paid.address, amount: 10 * IN_A_ROW })
  const inARow = (seller: string) =>
    timed(async () => {
      for (let count = 0; count < IN_A_ROW / ROUNDS; count++) await echo(call, seller)
    })
  const times = await inTurns({ rounds: ROUNDS }, { free: inARow(free.address), tab: inARow(paid.address) })
  const { state, spent } = await call('tab.close', { agent_address: paid.address })
  assert.ok(state === 'closed' && Number(spent) >= IN_A_ROW)
  return [
    ratioRow({
      work: '1,000 paid tasks in a row on a tab',
      ours: times.tab,
      against: 'free tasks',
      baseline: times.free,
      show: (ms) => figure(ms * ROUNDS, ' ms'),
      target: { atMost: 1.25 },
    }),
  ]
}

/** In virtual time, on the embedded network with the public one's waits and rate limit. */
export async function paidTasksInAnHour(lab: Lab): Promise<Row[]> {
  const chain = 'proofs of 100 s, blocks of 60 s, 100 messages in 10 minutes'
  const localTimings = { ...TIMINGS.local }
  Object.assign(TIMINGS.local, TIMINGS.logos)
  lab.atEnd(() => Object.assign(TIMINGS.local, localTimings))
  const onTab = await completedInAnHour(join(lab.dir, 'tab'), { hasTab: true, inFlight: IN_FLIGHT })
  const oneByOne = await completedInAnHour(join(lab.dir, 'each'), { hasTab: false, inFlight: 1 })
  const ours = `${figure(onTab.completed)} in ${Math.ceil(onTab.minutes)} minutes, with ${onTab.proofs} proof`
  const baseline = `one payment for each task: ${oneByOne.completed} in the hour`
  const row = plainRow(`Paid tasks on a tab, ${IN_FLIGHT} in flight (virtual time: ${chain})`, ours, baseline)
  return [{ ...row, target: '10,000 in an hour', met: onTab.completed >= IN_AN_HOUR }]
}

async function completedInAnHour(dir: string, { hasTab, inFlight }: { hasTab: boolean; inFlight: number }) {
  const clock = new VirtualClock()
  const chain = { proofMs: 100 * SECOND_MS, blockIntervalMs: 60 * SECOND_MS }
  const local = new LocalNetwork({ dir, clock, inMemory: true, chain, delivery: { rateLimit: PUBLIC_RATE_LIMIT } })
  const run = async <Result>(work: Promise<Result>): Promise<Result> => {
    let isSettled = false
    const watched = work.finally(() => {
      isSettled = true
    })
    watched.catch(() => {})
    while (!isSettled) await clock.advance(SECOND_MS).then(() => realSleep(1))
    return watched
  }
  const start = (name: string, options: object) =>
    run(startAgent({ local, clock, log: silentLog, home: join(dir, name), ...options }))
  const seller = await start('seller', { settings: { offers: 'agent.echo=1' } })
  const buyer = await start('buyer', { settings: LIMITS, fund: String(FUNDS) })
  const { address } = seller.core.identity
  const call: Call = async (skill, params = {}) =>
    resultOf(await buyer.core.gate.call({ kind: 'operator', door: 'library' }, skill, params)) as JsonObject

  const startMs = clock.elapsedMs()
  const isInTime = (): boolean => clock.elapsedMs() - startMs <= HOUR_MS
  if (hasTab) await run(call('tab.open', { agent_address: address, amount: IN_AN_HOUR }))
  let [begun, completed] = [0, 0]
  const hireInTurn = async (): Promise<void> => {
    while (isInTime() && begun++ < IN_AN_HOUR) {
      const { task_id } = await call('agent.task', { agent_address: address, params: { text: 'hello' }, wait: false })
      let state: unknown
      while (state !== 'completed' && isInTime()) state = (await call('agent.subscribe', { task_id })).state
      if (isInTime()) completed++
    }
  }
  await run(Promise.all(Array.from({ length: inFlight }, hireInTurn)))
  const minutes = (clock.elapsedMs() - startMs) / MINUTE_MS
  const proofs = buyer.core.counters.get('wallet_transactions')
  await run(Promise.all([buyer.stop(), seller.stop()]).then(() => local.close()))
  return { completed, minutes, proofs }
}
