// The small jobs that one agent sells in bulk. They share their prices, so each is known by its number.
import * as z from 'zod'
import { abortable, sleep } from '../../src/base/async/clock.ts'
import { AgentError } from '../../src/base/values/errors.ts'
import type { Random } from './random.ts'

/** `dear` is over the limit for one spend, and the owner never approves it. */
export const JOB_OFFERS = { fixed: 3, metered: 6, dear: 41 }

export type Job = {
  key: string
  skill: keyof typeof JOB_OFFERS
  params: { number: number; course: string; ms: number; quote: number; used: number }
  timeoutSeconds: number
  /** The most that it may cost, and what it costs if it completes. */
  price: number
  cost: number
  askedAtMs: number
  taskId?: string
  runs: { endedAtMs?: number }[]
}

export function jobOf(number: number, { pick, between }: Random, askedAtMs: number, courses: string[]): Job {
  const skill = pick(['fixed', 'fixed', 'metered'] as const)
  // A meter may run past the quote, which must not raise the cost.
  const params = {
    number,
    course: pick(courses),
    ms: pick([0, 0, 500, 8000]),
    quote: between(4, 6),
    used: between(1, 7),
  }
  const [price, cost] = skill === 'fixed' ? [3, 3] : [params.quote, Math.min(params.quote, params.used)]
  const timeoutSeconds = pick([15, 60, 300, 300])
  return { key: `job-${number}`, skill, params, timeoutSeconds, price, cost, askedAtMs, runs: [] }
}

export const resultOf = ({ params }: Job) => `job ${params.number} done`

const input = z.strictObject({
  number: z.number(),
  course: z.enum(['complete', 'fail', 'hang']),
  ms: z.number(),
  quote: z.number(),
  used: z.number(),
})

/** None of the skills may run twice for one job. */
export function addJobs(core, jobs: Job[], { now, onRun }) {
  for (const name of Object.keys(JOB_OFFERS)) {
    async function run({ number, course, ms, used }, { signal, charge }) {
      const record: Job['runs'][number] = {}
      jobs[number].runs.push(record)
      onRun()
      if (name === 'metered') charge(BigInt(used))
      if (ms > 0) await sleep(core.clock, ms, signal)
      if (course === 'hang') await abortable(new Promise(() => {}), signal)
      if (course === 'fail') throw new AgentError('unavailable', 'The work went wrong.')
      record.endedAtMs = now()
      return resultOf(jobs[number])
    }
    const price = name === 'metered' ? ({ quote }) => BigInt(quote) : undefined
    core.skills.add({ name, description: 'Work for hire.', effect: 'write', input, price, run })
  }
}
