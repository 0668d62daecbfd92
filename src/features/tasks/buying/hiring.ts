import { abortable, SECOND_MS } from '../../../base/async/clock.ts'
import { type Address, looksLikeAddress } from '../../../base/values/address.ts'
import { LEZ, least, MAX_AMOUNT } from '../../../base/values/amount.ts'
import type { Caller } from '../../../base/values/caller.ts'
import { AgentError, hasCode } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import { hasOwnersWord, taskBehind } from '../../../core/gate/authority.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import { ANSWER_TIMEOUT_MS, type Discovery } from '../discovery/discovery.ts'
import type { EscrowBuying } from '../escrow/buying.ts'
import type { Attachments } from '../files/hired-files.ts'
import type { Offer, Profile } from '../protocol/card.ts'
import { partsOf } from '../protocol/content.ts'
import { digestOf, eventSchema, isTerminal, taskIdOf } from '../protocol/wire.ts'
import type { Tabs } from '../tabs/tabs.ts'
import { formatFor } from '../task-record.ts'
import type { Buyer } from './buyer.ts'
import { NO_OUTPUT, type Update } from './output.ts'
import { deadlineAt, isOpen, isUnanswered, type Purchase } from './purchase.ts'
import { chosenKey, keyConflict, type UsedKeys } from './used-keys.ts'

export interface Order {
  /** An address, or the URL of an HTTP agent. */
  peer: string
  skill?: string
  params: Json
  files?: Attachments
  maxPrice?: bigint
  /** What `maxPrice` counts, and so what the task is paid in, unless that is LEZ. */
  asset?: string
  /** The caller named the most that it would pay. Only then is the owner's call an authorisation. */
  statesPrice: boolean
  contextId?: string
  /** A price is paid through the escrow program, or not at all. */
  escrow?: boolean
  timeoutSeconds: number
  /** The same key gives the same task. */
  key: string
  /** The caller chose the key, so it may be reused by mistake for another request. */
  keyIsChosen?: boolean
}

export interface Wait {
  until(task: Purchase): boolean
  timeoutMs: number
  /** How long to wait for an agent that has not answered at all. */
  silenceMs?: number
  signal: AbortSignal
  /** The time that our own wallet takes over the payment is added to `timeoutMs`. */
  allowsForWallet?: boolean
  /** Hears the task's updates in order from position `from`, each once it is on the disk. */
  updates?: { from: number; take(update: Update, position: number): void }
}

type Parts = {
  core: Core
  escrow: EscrowBuying
  buyer: Buyer
  discovery: Discovery
  payments: Payments
  keys: UsedKeys
  tabs: Tabs
}

/** Turns a caller's order into a purchase, and waits for it. */
export class Hiring {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  /** The task that this key has begun with this agent, if any. */
  find(peer: string, key: string): Purchase | undefined {
    return this.#parts.buyer.tasks.find(this.#ids(peer, key).id)
  }

  /** Whether the agent says that it has completed a task under this key, or is at it. Silence counts as no. */
  async isHiredByOwnAccount(peer: Address, key: string): Promise<boolean> {
    const { core, buyer } = this.#parts
    const params = { id: this.#ids(peer, key).id, historyLength: 0 }
    try {
      const { result } = await buyer.logos.request(peer, 'GetTask', params, core.timings.sellerSilenceMs)
      const state = eventSchema.safeParse({ task: result }).data?.task?.status.state
      return state !== undefined && (state === 'completed' || !isTerminal(state))
    } catch (error) {
      if (!hasCode(error, 'timeout')) throw error
      return false
    }
  }

  /** The key of a task for which the caller chose `key`. In homes of format 1, all callers shared their keys. */
  keyFor(peer: string, caller: Caller, key: string): string {
    const own = chosenKey(caller, key)
    const shared = `chosen:${key}`
    const firstCaller = this.find(peer, shared)?.terms?.caller
    return firstCaller && chosenKey(firstCaller, key) === own ? shared : own
  }

  async hire(order: Order, context: SkillContext): Promise<Purchase> {
    const { core, buyer, payments, keys } = this.#parts
    const { peer, params, timeoutSeconds, asset, files } = order
    if (peer === core.identity.address)
      throw new AgentError('invalid_argument', 'An agent cannot hire itself. Call the skill.')
    const { id, messageId } = this.#ids(peer, order.key)
    const content = files && order.keyIsChosen ? [params, await files.terms()] : params
    const digest = order.keyIsChosen ? digestOf(JSON.stringify([order.skill, content, order.contextId])) : undefined
    const asked = ['agent.task', peer, order.skill, content, order.contextId, order.maxPrice?.toString()].map(
      (term) => term ?? null,
    )
    if (order.escrow) asked.push('escrow')
    if (asset) asked.push(asset)
    if (asset && order.escrow) throw new AgentError('unsupported', 'An escrow holds only LEZ. Give max_price in LEZ.')
    const earlier = (): Purchase | undefined => {
      const isRepeat = order.keyIsChosen && keys.isRepeat(order.key, asked)
      const task = buyer.tasks.find(id)
      // A paid task outlives the record of its key, and then its own digest decides.
      if (task && !isRepeat && task.digest !== digest) throw keyConflict()
      return task
    }
    const resumed = earlier()
    if (resumed) return resumed

    const parts = partsOf(params ?? {})
    const isLogos = looksLikeAddress(peer)
    if (!isLogos) buyer.http.assertAllowed(peer)
    if (!isLogos && files)
      throw new AgentError('unsupported', 'Files go through Logos Storage, so not to an HTTP agent.')
    const known = isLogos ? this.#knownOffer(order) : { id: order.skill ?? '', price: '0' }
    const offer =
      known ?? chooseOffer(await abortable(this.#parts.discovery.lookUp(peer as Address), context.signal), order)
    const priced = offer.price !== '0'
    const isOnTab = priced && !order.escrow && this.#parts.tabs.held.openWith(peer, asset ?? LEZ.symbol)
    if (priced || (asset && !isLogos)) await payments.ready(asset, isOnTab ? 0n : BigInt(offer.price))
    if (files) parts.push(...(await files.send(id)))
    const escrow = priced && order.escrow ? await this.#parts.escrow.terms(timeoutSeconds * SECOND_MS) : undefined
    const raced = (!known || priced || asset || files) && earlier()
    if (raced) return raced

    const nowMs = core.clock.now()
    const { caller } = context
    const owner = hasOwnersWord(context) && core.config.owner.get()
    const authorisedBy = (order.statesPrice && owner) || undefined
    const task: Purchase = {
      id,
      peer,
      digest,
      skill: offer.id,
      asset: priced || !isLogos ? asset : undefined,
      webTerms:
        asset && !isLogos ? { maxPrice: formatFor(order, order.maxPrice ?? 0n), caller, authorisedBy } : undefined,
      contextId: order.contextId ?? id,
      parentId: taskBehind(caller),
      stage: { name: 'requested', state: 'submitted' },
      payment: { state: 'none' },
      refund: { state: 'none' },
      wasHeld: false,
      createdAtMs: nowMs,
      updatedAtMs: nowMs,
      deadlineMs: Math.floor(nowMs + timeoutSeconds * SECOND_MS),
      output: NO_OUTPUT,
      terms: priced
        ? { maxAmount: least(BigInt(offer.price), order.maxPrice ?? MAX_AMOUNT), caller, authorisedBy, escrow }
        : undefined,
    }
    const metadata = { skill: offer.id || undefined, timeoutSeconds }
    const message = { messageId, role: 'ROLE_USER', contextId: order.contextId, parts, metadata } as const
    if (priced && !escrow && !asset) this.#parts.tabs.startPriced(task, message)
    else buyer.start(task, message)
    if (order.keyIsChosen) keys.use(order.key, asked)
    return priced ? buyer.tasks.latest(task) : task
  }

  /** Resolves with the task as it stands when `until` holds or the time is up. The task itself goes on. */
  async wait(
    start: Purchase,
    { until, timeoutMs, silenceMs = ANSWER_TIMEOUT_MS, signal, allowsForWallet, updates }: Wait,
  ): Promise<Purchase> {
    const { core, buyer } = this.#parts
    const { promise, resolve } = Promise.withResolvers<void>()
    let task = start
    let position = updates?.from ?? 0
    let delivered: Promise<void> | undefined
    const look = (latest: Purchase): void => {
      task = latest
      // A task that ended at once has no log, and is spared the query.
      const fresh = updates && task.output.logged > position ? buyer.tasks.log(task.id, position) : []
      const first = position
      position += fresh.length
      if (fresh.length > 0) {
        const before = Promise.all([delivered, core.store.durable()])
        delivered = before.then(() => {
          for (const [index, update] of fresh.entries()) updates?.take(update, first + index)
        })
        delivered.catch(() => {})
      }
      if (until(task)) resolve()
    }
    const unfollow = buyer.follow(task.id, look)
    let allowedUntilMs = deadlineAt(start, core.clock.now())
    const timeUp = (): void => {
      const deadlineMs = deadlineAt(task, core.clock.now())
      const owedMs = allowsForWallet && isOpen(task.stage) ? deadlineMs - allowedUntilMs : 0
      allowedUntilMs = deadlineMs
      if (owedMs > 0) stopTimer = core.clock.after(owedMs, timeUp)
      else resolve()
    }
    let stopTimer = core.clock.after(Math.min(silenceMs, timeoutMs), () => {
      if (isUnanswered(task)) resolve()
      else stopTimer = core.clock.after(timeoutMs - silenceMs, timeUp)
    })
    try {
      look(buyer.tasks.latest(task))
      await abortable(promise, signal)
    } finally {
      unfollow()
      stopTimer()
    }
    await delivered
    return task
  }

  /** The key itself may say what the task is for, so the provider sees only its hash. */
  #ids(peer: string, key: string): { id: string; messageId: string } {
    const messageId = digestOf(key).slice(0, 32)
    return { id: taskIdOf(this.#parts.core.identity.address, peer, messageId), messageId }
  }

  /** A remembered card is enough to hire by, but not to refuse by: it may be out of date. */
  #knownOffer(order: Order): Offer | undefined {
    const profile = this.#parts.discovery.directory.profile(order.peer as Address)
    try {
      return profile && chooseOffer(profile, order)
    } catch {
      return undefined
    }
  }
}

function chooseOffer({ address, skills }: Profile, { skill, maxPrice, asset }: Order): Offer {
  const listed = skill === undefined && skills.length === 1 ? skills[0] : skills.find(({ id }) => id === skill)
  if (!listed) {
    const offered = `It offers: ${skills.map(({ id }) => id).join(', ')}.`
    if (skill === undefined)
      throw new AgentError('invalid_argument', `Name the skill to hire ${address} for. ${offered}`)
    throw new AgentError('not_found', `${address} does not offer "${skill}". ${offered}`)
  }
  const price = asset && listed.price !== '0' ? listed.prices?.[asset] : listed.price
  if (price === undefined)
    throw new AgentError('unsupported', `${listed.id} has no price in ${asset}. Give max_price in LEZ.`)
  const offer = { ...listed, price, quoted: asset ? undefined : listed.quoted }
  if (maxPrice !== undefined && !offer.quoted && BigInt(offer.price) > maxPrice) {
    throw new AgentError(
      'limit_exceeded',
      `${offer.id} costs ${formatFor({ asset }, offer.price)}, which is over the max_price of ${formatFor({ asset }, maxPrice)}.`,
    )
  }
  return offer
}
