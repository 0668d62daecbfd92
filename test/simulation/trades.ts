import * as z from 'zod'
import { abortable, sleep } from '../../src/base/async/clock.ts'
import { AgentError } from '../../src/base/values/errors.ts'

/**
 * No two prices are equal, and a run hires each skill once at most, so a sum on the ledger names its task. A buyer
 * that cheats pays the `shortPrice`.
 */
export const TRADES = [
  { seller: 'alice', skill: 'alice-reads', price: 11, effect: 'read' },
  { seller: 'alice', skill: 'alice-writes', price: 13, effect: 'write' },
  { seller: 'alice', skill: 'alice-resumes', price: 47, effect: 'write', resumable: true },
  { seller: 'bob', skill: 'bob-reads', price: 48, effect: 'read' },
  { seller: 'bob', skill: 'bob-writes', price: 12, effect: 'write' },
  { seller: 'bob', skill: 'bob-resumes', price: 14, effect: 'write', resumable: true },
].map((trade, index) => ({ ...trade, shortPrice: index + 1 }))

/** A third agent, which only some stories have, sells one skill of each of the others. */
export const RIVAL = 'carol'
const RIVAL_TRADES = [
  { seller: RIVAL, skill: 'alice-writes', price: 15, effect: 'write' },
  { seller: RIVAL, skill: 'bob-writes', price: 16, effect: 'write' },
]

export type Run = { seller: string; skill: string; hasEnded: boolean }

export const tradesOf = (name: string) => [...TRADES, ...RIVAL_TRADES].filter(({ seller }) => seller === name)

const input = z.strictObject({ course: z.enum(['complete', 'fail', 'ask', 'hang']), ms: z.number() })

/** The buyer's parameters say how the work goes. */
export function addTrades(core, name: string, onRun: (run: Run) => void) {
  for (const { skill, effect, resumable } of tradesOf(name)) {
    async function run({ course, ms }, { signal, ask, emit }) {
      const record = { seller: name, skill, hasEnded: false }
      onRun(record)
      emit('begun')
      if (ms > 0) await sleep(core.clock, ms, signal)
      if (course === 'hang') await abortable(new Promise(() => {}), signal)
      if (course === 'fail') throw new AgentError('unavailable', 'The work went wrong.')
      const word = course === 'ask' ? await ask('What next?') : 'done'
      record.hasEnded = true
      return `${skill} ${word}`
    }
    core.skills.add({ name: skill, description: 'Work for hire.', effect, resumable, input, run })
  }
}
