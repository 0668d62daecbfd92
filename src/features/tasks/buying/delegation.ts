import * as z from 'zod'
import { DAY_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { jsonColumn } from '../../../base/store/rows.ts'
import type { Address } from '../../../base/values/address.ts'
import { formatAmount } from '../../../base/values/amount.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { Found } from '../discovery/directory.ts'
import type { Discovery } from '../discovery/discovery.ts'
import type { PeerRecords } from '../peers/peer-records.ts'
import type { Buyer } from './buyer.ts'
import type { Hiring } from './hiring.ts'
import { costOf, failureIn, hasEnded, isAtRest, isOpen, isUnanswered, isWanted, type Purchase } from './purchase.ts'
import { describePurchase, purchaseViewSchema } from './purchase-view.ts'
import { chosenKey, type UsedKeys } from './used-keys.ts'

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

/** The task that was chosen, or a failure, with what became of each agent that was tried. */
export function delegationResultSchema() {
  const refused = z.object({ agent_address: z.string(), state: z.literal('rejected'), error: z.string() })
  const tried = z.array(z.union([purchaseViewSchema(), refused])).optional()
  const summary = {
    strategy: z.enum(STRATEGIES),
    budget: z.string(),
    spent: z.string(),
    attempts: tried,
    results: tried,
  }
  const failed = z.object({ state: z.literal('failed'), error: z.string() })
  return z.union([purchaseViewSchema().extend(summary), failed.extend(summary)])
}
type DelegationResult = z.infer<ReturnType<typeof delegationResultSchema>>

const candidateSchema = z.object({ address: z.string(), skill: z.string(), price: z.string() })
type Candidate = z.infer<typeof candidateSchema>
const planColumn = jsonColumn(z.object({ candidates: z.array(candidateSchema), budget: z.string() }))
type Plan = z.infer<typeof planColumn>
/** For each skill, the agent whose turn was last. */
const turnsSchema = z.array(z.tuple([z.string(), z.string()]))

/** `task` is as it stood when the attempt ended, and may have moved on since. */
type Attempt = { task: Purchase } | { address: string; error: string }

/** How many agents a strategy chooses among. */
const POOL = 100
const KEEP_PLANS_MS = 30 * DAY_MS

const MIGRATIONS = [
  `CREATE TABLE a2a_plans (key TEXT PRIMARY KEY, made_at INTEGER NOT NULL, plan TEXT NOT NULL) STRICT;
   CREATE INDEX a2a_plans_by_age ON a2a_plans (made_at)`,
]

type Parts = { core: Core; buyer: Buyer; hiring: Hiring; discovery: Discovery; keys: UsedKeys; records: PeerRecords }

/** Chooses among the agents that offer a skill, and hires one after another, or all at once, within one budget. */
export class Delegator {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
    const { store, retention } = parts.core
    store.migrate('a2a_plans', MIGRATIONS)
    retention.keep(KEEP_PLANS_MS, 'DELETE FROM a2a_plans WHERE made_at < ?')
  }

  async run(request: Delegation, call: SkillContext, idempotencyKey?: string): Promise<DelegationResult> {
    const context = idempotencyKey === undefined ? call : { ...call, key: chosenKey(call.caller, idempotencyKey) }
    const { candidates, budget } = await this.#plan(request, context)
    const attempts =
      request.strategy === 'broadcast'
        ? await Promise.all(candidates.map((candidate) => this.#attempt(candidate, request, context)))
        : await this.#inTurn(candidates, BigInt(budget), request, context)
    const tasks = this.#tasksOf(attempts)
    const chosen = tasks.find(isCompleted) ?? tasks.find(isWanted)
    const error = `None of the ${attempts.length} agents tried completed the task within the budget of ${formatAmount(budget)}.`
    const isBroadcast = request.strategy === 'broadcast'
    const tried = attempts.map((attempt) =>
      'task' in attempt
        ? describePurchase(this.#parts.buyer.tasks.latest(attempt.task), isBroadcast ? 'full' : 'brief')
        : { agent_address: attempt.address, state: 'rejected' as const, error: attempt.error },
    )
    return {
      ...(chosen ? describePurchase(chosen) : { state: 'failed' as const, error }),
      strategy: request.strategy,
      budget,
      spent: this.#spent(attempts).toString(),
      attempts: isBroadcast ? undefined : tried,
      results: isBroadcast ? tried : undefined,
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
    const awaited = new Set<string>()
    const affordable = candidates.filter(({ price }) => BigInt(price) <= budget)
    const isHired = ({ address }: Candidate): boolean => hiring.find(address, context.key) !== undefined
    const lastHired = affordable.findLastIndex(isHired)
    for (const [index, candidate] of affordable.entries()) {
      const fits = (): boolean => this.#spent(attempts) + BigInt(candidate.price) <= budget
      if (!isHired(candidate)) {
        // It was passed over before a restart, and a later one has the budget now.
        if (index < lastHired) continue
        // Money counts against the budget until it is back in the wallet.
        for (const task of this.#tasksOf(attempts)) {
          if (awaited.has(task.id) || fits()) continue
          awaited.add(task.id)
          const until = (latest: Purchase): boolean => costOf(latest) === 0n || isCompleted(latest)
          await hiring.wait(task, { until, timeoutMs: request.timeoutMs, signal: context.signal })
        }
        if (this.#tasksOf(attempts).some(isCompleted)) break
        if (!fits()) continue
      }
      const attempt = await this.#attempt(candidate, request, context)
      attempts.push(attempt)
      const [task] = this.#tasksOf([attempt])
      if (task && (isCompleted(task) || isWanted(task) || failureIn(task)?.code === 'denied')) break
    }
    return attempts
  }

  async #attempt(candidate: Candidate, request: Delegation, context: SkillContext): Promise<Attempt> {
    const { hiring, buyer, discovery, records } = this.#parts
    const { signal, key } = context
    // An agent that is there answers at once, so silence means that the next should be tried.
    const silenceMs = this.#parts.core.timings.sellerSilenceMs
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
      return { address: candidate.address, error: messageOf(error) }
    }
    if (task.stage.name !== 'canceling')
      await hiring.wait(task, { until: isAtRest, timeoutMs, silenceMs, signal, allowsForWallet: true })
    task = buyer.tasks.latest(task)
    if (isAtRest(task) || !isOpen(task.stage)) return { task }
    buyer.cancel(task)
    if (!isUnanswered(task)) await hiring.wait(task, { until: hasEnded, timeoutMs: silenceMs, signal })
    if (isOpen(buyer.tasks.latest(task).stage)) {
      discovery.directory.absent(candidate.address)
      records.tallies.noteSilent(candidate.address)
    }
    return { task }
  }

  /** The tasks that these attempts began, as they stand now. */
  #tasksOf(attempts: Attempt[]): Purchase[] {
    return attempts.flatMap((attempt) => ('task' in attempt ? this.#parts.buyer.tasks.latest(attempt.task) : []))
  }

  #spent(attempts: Attempt[]): bigint {
    return this.#tasksOf(attempts).reduce((sum, task) => sum + costOf(task), 0n)
  }

  /** The plan is stored, so a delegation that is resumed hires the same agents and no others. */
  async #plan(request: Delegation, { key, signal }: SkillContext): Promise<Plan> {
    const { core, keys } = this.#parts
    const { store, clock } = core
    const { skill, params, strategy, topic, maxAgents } = request
    const terms = ['agent.delegate', skill, params, strategy, topic, maxAgents, request.budget?.toString()].map(
      (term) => term ?? null,
    )
    const earlier = (): Plan | undefined => {
      const stored = store.value(planColumn, 'SELECT plan FROM a2a_plans WHERE key = ?', key)
      if (stored) keys.use(key, terms)
      return stored
    }
    const resumed = earlier()
    if (resumed) return resumed
    if (request.strategy === 'broadcast' || !this.#choices(request).some(({ online }) => online)) {
      await this.#parts.discovery.query(request.topic, signal)
    }
    const ranked = await this.#hiredBeforeRestoreFirst(this.#rank(request).slice(0, maxAgents), request, key)
    const raced = earlier()
    if (raced) return raced
    const [first] = ranked
    if (!first) throw this.#nobodyError(request)
    let total = 0n
    const isAffordable = ({ price }: Candidate): boolean => {
      total += BigInt(price)
      return total <= (request.budget ?? total)
    }
    const broadcast = request.strategy === 'broadcast'
    const candidates = broadcast ? ranked.filter(isAffordable) : ranked
    const plan = { candidates, budget: (request.budget ?? (broadcast ? total : first.price)).toString() }
    keys.use(key, terms)
    store.insert('a2a_plans', { key, made_at: Math.floor(clock.now()), plan: JSON.stringify(plan) })
    return plan
  }

  /** A restore may have lost the plan under this key, and with it who was hired. The agents themselves know. */
  async #hiredBeforeRestoreFirst(ranked: Candidate[], request: Delegation, key: string): Promise<Candidate[]> {
    const { core, hiring, records } = this.#parts
    const restoredAtMs = core.restorations.latest()?.atMs ?? -Infinity
    if (core.clock.now() - restoredAtMs > KEEP_PLANS_MS) return ranked
    const passedOver = this.#pool(request)
      .filter(({ address }) => records.reasonToPassOver(address))
      .map(({ address, skill, price }) => ({ address, skill, price }))
    const asked = [...ranked, ...passedOver.slice(0, request.maxAgents)]
    const isHired = await Promise.all(asked.map(({ address }) => hiring.isHiredByOwnAccount(address as Address, key)))
    return [...asked.filter((_, index) => isHired[index]), ...ranked.filter((_, index) => !isHired[index])]
  }

  #nobodyError(request: Delegation): AgentError {
    const price = request.budget === undefined ? '' : ` for at most ${formatAmount(request.budget)}`
    const offer = `offers "${request.skill}"${price}`
    const message =
      this.#pool(request).length === 0
        ? `No known agent ${offer}. See \`agent peers\`.`
        : `Every known agent that ${offer} owes this one money or has stopped answering. See \`agent peers\`; \`agent task send\` hires one all the same.`
    return new AgentError('not_found', message)
  }

  #choices(request: Delegation): (Found & Candidate)[] {
    return this.#pool(request).filter(({ address }) => !this.#parts.records.reasonToPassOver(address))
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
    const pool = this.#choices(request)
    let present = pool.filter(({ online }) => online)
    if (request.strategy === 'first_available') present.sort((a, b) => b.heardAtMs - a.heardAtMs)
    if (request.strategy === 'round_robin') {
      const turns = this.#parts.core.store.cell('a2a.round_robin', turnsSchema)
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

function isCompleted({ stage }: Purchase): boolean {
  return stage.name === 'completed'
}
