import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { Found } from '../discovery/directory.ts'
import type { Discovery } from '../discovery/discovery.ts'
import { isTerminal } from '../protocol/wire.ts'
import type { Buyer } from './buyer.ts'
import type { Hiring } from './hiring.ts'
import { costOf, describePurchase, hasEnded, isAtRest, type Purchase } from './purchase.ts'

export const STRATEGIES = ['cheapest', 'first_available', 'by_skill', 'round_robin', 'broadcast'] as const

export interface Delegation {
  skill: string
  params: Json
  strategy: (typeof STRATEGIES)[number]
  budget?: bigint
  topic?: string
  timeoutMs: number
  maxAgents: number
}

type Candidate = { address: string; skill: string; price: string }
type Plan = { candidates: Candidate[]; budget: string }
type Attempt = { candidate: Candidate; task?: Purchase; error?: string; awaited?: true }

/** How many agents a strategy chooses among. */
const POOL = 100
/** An agent that is there answers at once, so silence means that the next should be tried. */
const SILENCE_MS = { local: 15 * SECOND_MS, logos: MINUTE_MS }

const MIGRATIONS = [
  `CREATE TABLE a2a_plans (key TEXT PRIMARY KEY, made_at INTEGER NOT NULL, plan TEXT NOT NULL) STRICT;
   CREATE INDEX a2a_plans_by_age ON a2a_plans (made_at)`,
]

type Parts = { core: Core; buyer: Buyer; hiring: Hiring; discovery: Discovery }

/** Chooses among the agents that offer a skill, and hires one after another, or all at once, within one budget. */
export class Delegator {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
    const { store, background, retention } = parts.core
    store.migrate('a2a_plans', MIGRATIONS)
    const forget = (): unknown => store.run('DELETE FROM a2a_plans WHERE made_at < ?', retention.now() - 30 * DAY_MS)
    background.every('delegation retention', HOUR_MS, forget, MINUTE_MS)
  }

  async run(request: Delegation, context: SkillContext): Promise<JsonObject> {
    const { candidates, budget } = await this.#plan(request, context)
    const attempts =
      request.strategy === 'broadcast'
        ? await Promise.all(candidates.map((candidate) => this.#attempt(candidate, request, context)))
        : await this.#inTurn(candidates, BigInt(budget), request, context)
    const tasks = attempts.flatMap(({ task }) => task ?? [])
    const chosen =
      tasks.find(({ state }) => state === 'completed') ??
      tasks.find((task) => !isTerminal(task.state) && !task.cancelRequested)
    const error = `None of the ${attempts.length} agents tried completed the task within the budget of ${budget}.`
    const results = attempts.map(({ candidate, task, error }) =>
      task
        ? describePurchase(task, request.strategy === 'broadcast' ? 'full' : 'brief')
        : { agent_address: candidate.address, state: 'rejected', error },
    )
    return {
      ...(chosen ? describePurchase(chosen) : { state: 'failed', error }),
      strategy: request.strategy,
      budget,
      spent: this.#spent(attempts).toString(),
      [request.strategy === 'broadcast' ? 'results' : 'attempts']: results,
    }
  }

  async #inTurn(
    candidates: Candidate[],
    budget: bigint,
    request: Delegation,
    context: SkillContext,
  ): Promise<Attempt[]> {
    const { hiring } = this.#parts
    const attempts: Attempt[] = []
    const affordable = candidates.filter(({ price }) => BigInt(price) <= budget)
    const isHired = ({ address }: Candidate): boolean => hiring.find(address, context.key) !== undefined
    const lastHired = affordable.findLastIndex(isHired)
    for (const [index, candidate] of affordable.entries()) {
      const fits = (): boolean => this.#spent(attempts) + BigInt(candidate.price) <= budget
      if (!isHired(candidate)) {
        // It was passed over before a restart, and a later one has the budget now.
        if (index < lastHired) continue
        // Money counts against the budget until it is back in the wallet.
        for (const attempt of attempts) {
          if (!attempt.task || attempt.awaited || fits()) continue
          attempt.awaited = true
          const until = (task: Purchase): boolean => costOf(task) === 0n || task.state === 'completed'
          attempt.task = await hiring.wait(attempt.task, {
            until,
            timeoutMs: request.timeoutMs,
            signal: context.signal,
          })
        }
        if (attempts.some(({ task }) => task?.state === 'completed')) break
        if (!fits()) continue
      }
      const attempt = await this.#attempt(candidate, request, context)
      attempts.push(attempt)
      const { task } = attempt
      if (task?.state === 'completed' || task?.failure?.code === 'denied') break
      if (task && !isTerminal(task.state) && !task.cancelRequested) break
    }
    return attempts
  }

  async #attempt(candidate: Candidate, request: Delegation, context: SkillContext): Promise<Attempt> {
    const { hiring, buyer, discovery } = this.#parts
    const { signal, key } = context
    const silenceMs = SILENCE_MS[this.#parts.core.network]
    const { params, timeoutMs } = request
    const order = { peer: candidate.address, skill: candidate.skill, params, key, timeoutSeconds: DAY_MS / SECOND_MS }
    let task: Purchase
    try {
      task = await hiring.hire(
        { ...order, maxPrice: BigInt(candidate.price), statesPrice: request.budget !== undefined },
        context,
      )
    } catch (error) {
      signal.throwIfAborted()
      return { candidate, error: messageOf(error) }
    }
    if (!task.cancelRequested) task = await hiring.wait(task, { until: isAtRest, timeoutMs, silenceMs, signal })
    if (isAtRest(task) || isTerminal(task.state)) return { candidate, task }
    buyer.cancel(task)
    if (task.answered) task = await hiring.wait(task, { until: hasEnded, timeoutMs: silenceMs, signal })
    else discovery.directory.absent(candidate.address)
    return { candidate, task }
  }

  #spent(attempts: Attempt[]): bigint {
    const { tasks } = this.#parts.buyer
    return attempts.reduce((sum, { task }) => sum + (task ? costOf(tasks.find(task.id) ?? task) : 0n), 0n)
  }

  /** The plan is stored, so a delegation that is resumed hires the same agents and no others. */
  async #plan(request: Delegation, { key, signal }: SkillContext): Promise<Plan> {
    const { store, clock } = this.#parts.core
    const stored = store.get<{ plan: string }>('SELECT plan FROM a2a_plans WHERE key = ?', key)
    if (stored) return JSON.parse(stored.plan) as Plan
    if (request.strategy === 'broadcast' || !this.#pool(request).some(({ online }) => online)) {
      await this.#parts.discovery.query(request.topic, signal)
    }
    const ranked = this.#rank(request).slice(0, request.maxAgents)
    const [first] = ranked
    if (!first) {
      const price = request.budget === undefined ? '' : ` for at most ${request.budget}`
      throw new AgentError('not_found', `No known agent offers "${request.skill}"${price}. See \`agent peers\`.`)
    }
    let total = 0n
    const isAffordable = ({ price }: Candidate): boolean => {
      total += BigInt(price)
      return total <= (request.budget ?? total)
    }
    const broadcast = request.strategy === 'broadcast'
    const candidates = broadcast ? ranked.filter(isAffordable) : ranked
    const plan = { candidates, budget: (request.budget ?? (broadcast ? total : first.price)).toString() }
    store.run('INSERT INTO a2a_plans VALUES (?, ?, ?)', key, Math.floor(clock.now()), JSON.stringify(plan))
    return plan
  }

  #pool({ skill, strategy, topic, budget }: Delegation): (Found & Candidate)[] {
    const { directory } = this.#parts.discovery
    const search = { topic, maxPrice: budget, limit: POOL }
    const byTag = strategy === 'by_skill' ? directory.search({ ...search, tag: skill }).found : []
    const pool = new Map<string, Found & Candidate>()
    for (const found of [...directory.search({ ...search, skill }).found, ...byTag]) {
      const { address, skills } = found.profile
      const tagged = skills
        .filter(({ tags }) => tags.includes(skill))
        .sort((a, b) => Number(BigInt(a.price) - BigInt(b.price)))
      const offer = [...skills.filter(({ id }) => id === skill), ...tagged].find(
        ({ price }) => BigInt(price) <= (budget ?? BigInt(price)),
      )
      if (offer) pool.set(address, { ...found, address, skill: offer.id, price: offer.price })
    }
    return [...pool.values()]
  }

  /** The pool comes cheapest first. Agents whose presence has lapsed are tried last, and not in a broadcast. */
  #rank(request: Delegation): Candidate[] {
    const pool = this.#pool(request)
    let present = pool.filter(({ online }) => online)
    if (request.strategy === 'first_available') present.sort((a, b) => b.heardAtMs - a.heardAtMs)
    if (request.strategy === 'round_robin') {
      const turns = this.#parts.core.store.cell<[string, string][]>('a2a.round_robin')
      const others = (turns.get() ?? []).filter(([skill]) => skill !== request.skill).slice(-POOL)
      const last = turns.get()?.find(([skill]) => skill === request.skill)?.[1] ?? ''
      present.sort((a, b) => (a.address < b.address ? -1 : 1))
      present = [
        ...present.filter(({ address }) => address > last),
        ...present.filter(({ address }) => address <= last),
      ]
      if (present[0]) turns.set([...others, [request.skill, present[0].address]])
    }
    const absent = request.strategy === 'broadcast' ? [] : pool.filter(({ online }) => !online)
    return [...present, ...absent].map(({ address, skill, price }) => ({ address, skill, price }))
  }
}
