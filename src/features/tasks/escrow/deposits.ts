import * as z from 'zod'
import { backoffMs } from '../../../base/async/backoff.ts'
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import type { Timer } from '../../../base/async/timer.ts'
import { jsonColumn } from '../../../base/store/rows.ts'
import type { Cell } from '../../../base/store/store.ts'
import { formatAmount } from '../../../base/values/amount.ts'
import { messageOf } from '../../../base/values/errors.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Setting } from '../../../core/gate/settings.ts'
import { hasEnded } from '../../../core/payments/entry.ts'
import type { NewOrder, Order } from '../../../core/payments/order.ts'
import type { Spending } from '../../../core/payments/spending.ts'
import {
  type Deposit,
  type DepositName,
  depositNameSchema,
  type Escrow,
  type EscrowCall,
} from '../../../networks/escrow.ts'

/** Anyone can ask for a quote. Past this many that have no deposit yet, the oldest is no longer looked for. */
const MAX_EXPECTED = 1000
/** A transaction that the lost home sent may land after the restore. */
const SEARCH_FOR_MS = DAY_MS

const MIGRATIONS = ['CREATE TABLE escrow_deposits (account TEXT PRIMARY KEY, watch TEXT NOT NULL) STRICT']

const watchSchema = z.object({
  name: depositNameSchema,
  role: z.enum(['buyer', 'provider']),
  /** A deposit that was found after a restore may have no task. */
  taskId: z.string().optional(),
  /** The seller, whom a buyer's fees count against, as its deposit did. */
  seller: z.string().optional(),
  /** A deposit that is `found` is older than a restore, so the agent may have acted on it. */
  state: z.enum(['expected', 'seen', 'found']),
  /** The buyer has said that it has the result. */
  isReceived: z.boolean().optional(),
  /** The journal's key for our latest spend on it. */
  spendKey: z.string().optional(),
})
export type Watch = z.infer<typeof watchSchema>

const searchSchema = z.object({ restoreId: z.string(), nextBlock: z.number(), endsAtMs: z.number().optional() })

/** One reading of the chain. `isBusy` means that a spend of ours was open when it began, so it may be out of date. */
export type Sight = { deposit: Deposit | undefined; chainTimeMs: number; maxFee: bigint; isBusy: boolean }

/** What one side does next: a call of the program, nothing yet, or nothing ever again. */
export type Move = Exclude<EscrowCall, { name: 'open' }> | 'wait' | 'done'

/** Whose spend a call's fee is, for the owner's rules. */
export function feeTerms(program: string, seller?: string): Pick<Order, 'recipient' | 'caller' | 'skill'> {
  const caller: Order['caller'] = { kind: 'delegate', role: 'skill', name: 'escrow', grant: [], tainted: false }
  return { recipient: seller ?? `program ${program}`, caller, skill: 'agent.task' }
}

type Watched = { watch: Watch; alertAtMs: number; dueAtMs: number; tries: number; retryAtMs: number }
type Parts = { core: Core; spending: Spending; escrow: Escrow; program: Setting<string> }

/**
 * Follows each deposit until it is settled. The chain's record alone decides what is done next, and the program takes
 * each step only once, so a kill, a restore or a repeat costs a fee at worst.
 */
export class Deposits {
  readonly roles: Partial<Record<Watch['role'], (watch: Watch, sight: Sight) => Move>> = {}
  readonly #parts: Parts
  /** By the deposit's account, oldest first. */
  readonly #watched = new Map<string, Watched>()
  readonly #accountOfTask = new Map<string, string>()
  /** The keys of spends that the wallet has refused, and of which the owner has been told. */
  readonly #refused = new Set<string>()
  readonly #search: Cell<z.infer<typeof searchSchema>>
  readonly #timer: Timer
  #searchDueAtMs = 0
  #failures = 0

  constructor(parts: Parts) {
    const { core, spending } = parts
    const { store, background } = core
    this.#parts = parts
    store.migrate('escrow_deposits', MIGRATIONS)
    this.#search = store.cell('escrow.search', searchSchema)
    const rounds = new Lock()
    this.#timer = background.timer('escrow', () => rounds.run(() => this.#round()))
    for (const watch of store.values(jsonColumn(watchSchema), 'SELECT watch FROM escrow_deposits')) this.#hold(watch)
    background.onStart(() => this.#schedule())
    core.restorations.noted.on(() => this.#timer.setWithin(0))
    spending.changed.on(({ key }) => {
      for (const watched of this.#watched.values()) if (watched.watch.spendKey === key) this.#alert(watched)
    })
  }

  ofTask(taskId: string): Watch | undefined {
    return this.#watched.get(this.#accountOfTask.get(taskId) ?? '')?.watch
  }

  /** Begins to look for the task's deposit. */
  expect(watch: Omit<Watch, 'state'>): void {
    const known = this.#watched.get(this.#parts.escrow.accountOf(watch.name))?.watch
    if (!known && this.#watched.size >= MAX_EXPECTED) {
      const quotes = [...this.#watched.values()].filter(
        ({ watch }) => watch.role === 'provider' && watch.state === 'expected',
      )
      if (quotes[0] && quotes.length >= MAX_EXPECTED) this.#forget(quotes[0].watch)
    }
    this.#alert(this.save({ state: 'expected', ...known, ...watch }))
  }

  save(watch: Watch): Watched {
    const row = { account: this.#parts.escrow.accountOf(watch.name), watch: JSON.stringify(watch) }
    this.#parts.core.store.insert('escrow_deposits', row, 'replace')
    return this.#hold(watch)
  }

  /** Says that the task's deposit, if it has one, is about to change or to need a call. */
  alert(taskId: string): void {
    const watched = this.#watched.get(this.#accountOfTask.get(taskId) ?? '')
    if (watched) this.#alert(watched)
  }

  /** Whether the wallet took the spend. The owner hears of a refusal once, however often it is tried again. */
  submit({ taskId }: Watch, order: NewOrder, what: string): boolean {
    const { core, spending } = this.#parts
    try {
      spending.submit(order)
      this.#refused.delete(order.key)
      return true
    } catch (error) {
      const text = `The agent could not pay ${what}, and keeps trying. ${messageOf(error)}`
      if (!this.#refused.has(order.key)) core.notices.emit({ kind: 'spend_failed', text, data: { task_id: taskId } })
      this.#refused.add(order.key)
      return false
    }
  }

  /** For a chain that no longer exists. Returns how many of the deposits had been seen there. */
  forgetAll(): number {
    const watches = [...this.#watched.values()].map(({ watch }) => watch)
    for (const watch of watches) this.#forget(watch)
    for (const { spendKey } of watches) if (spendKey) this.#parts.spending.cancel(spendKey)
    const search = this.#search.get()
    if (search) this.#search.set({ ...search, nextBlock: 1 })
    return watches.filter(({ state }) => state !== 'expected').length
  }

  #alert(watched: Watched): void {
    watched.alertAtMs = this.#parts.core.clock.elapsedMs()
    watched.dueAtMs = 0
    this.#timer.setWithin(0)
  }

  #hold(watch: Watch): Watched {
    const account = this.#parts.escrow.accountOf(watch.name)
    const alertAtMs = this.#parts.core.clock.elapsedMs()
    const watched = this.#watched.get(account) ?? { watch, alertAtMs, dueAtMs: 0, tries: 0, retryAtMs: 0 }
    watched.watch = watch
    this.#watched.set(account, watched)
    if (watch.taskId) this.#accountOfTask.set(watch.taskId, account)
    return watched
  }

  #forget({ name, taskId = '' }: Watch): void {
    const account = this.#parts.escrow.accountOf(name)
    this.#parts.core.store.run('DELETE FROM escrow_deposits WHERE account = ?', account)
    this.#watched.delete(account)
    if (this.#accountOfTask.get(taskId) === account) this.#accountOfTask.delete(taskId)
  }

  #schedule(): void {
    let dueAtMs = this.#unfinishedSearch() ? this.#searchDueAtMs : Infinity
    for (const watched of this.#watched.values()) dueAtMs = Math.min(dueAtMs, watched.dueAtMs)
    if (dueAtMs < Infinity) this.#timer.setWithin(Math.max(0, dueAtMs - this.#parts.core.clock.elapsedMs()))
  }

  async #round(): Promise<void> {
    const { core, spending, escrow } = this.#parts
    try {
      await spending.ready()
      if (!escrow.ownAccounts()) return
      await this.#searchAfterRestore()
      const due = [...this.#watched.values()].filter(({ dueAtMs }) => dueAtMs <= core.clock.elapsedMs())
      const maxFee = due.length > 0 ? await escrow.maxFee() : 0n
      for (const watched of due) await this.#follow(watched, maxFee)
      this.#failures = 0
      this.#schedule()
    } catch (error) {
      if (core.background.signal.aborted) return
      if (this.#failures++ === 0) core.log.warn({ error: messageOf(error) }, 'escrow problem')
      this.#timer.setWithin(backoffMs({ firstMs: SECOND_MS, longestMs: MINUTE_MS }, this.#failures))
    }
  }

  async #follow(watched: Watched, maxFee: bigint): Promise<void> {
    const { core, spending, escrow } = this.#parts
    const { clock, timings } = core
    const { name, spendKey } = watched.watch
    const spend = spendKey === undefined ? undefined : spending.journal.find(spendKey)
    const isBusy = spend !== undefined && !hasEnded(spend)
    const quietMs = clock.elapsedMs() - watched.alertAtMs
    const napMs = Math.min(Math.max(quietMs / 4, timings.chainPollMs), quietMs > DAY_MS ? 10 * MINUTE_MS : MINUTE_MS)
    watched.dueAtMs = clock.elapsedMs() + Math.ceil(napMs)
    const sight = { ...(await escrow.read(name)), maxFee, isBusy }
    // What is known may have changed during the reading, which then says nothing of it.
    if (core.background.signal.aborted || watched.dueAtMs === 0 || !this.#watched.has(escrow.accountOf(name))) return
    const search = this.#unfinishedSearch()
    if (search && search.endsAtMs === undefined) return
    if (sight.deposit && watched.watch.state === 'expected') this.save({ ...watched.watch, state: 'seen' })
    const move = this.roles[watched.watch.role]?.(watched.watch, sight) ?? 'wait'
    if (move === 'wait') return
    if (spend && isBusy) {
      // A fee that waits for the owner is asked for anew once it fits, since its call may have a deadline.
      const fitsNow = spend.state === 'held' && !spending.reasonToHold(spend.order)
      if (fitsNow) watched.retryAtMs = 0
      if (fitsNow || move === 'done' || !spend.order.key.includes(`:${move.name}:`)) spending.cancel(spend.order.key)
    } else if (move === 'done') {
      this.#forget(watched.watch)
    } else {
      if (spend?.state === 'executed') Object.assign(watched, { tries: 0, retryAtMs: 0 })
      if (clock.elapsedMs() >= watched.retryAtMs && !this.#waitsForRoom(maxFee)) this.#call(watched, move, maxFee)
    }
  }

  /** A call on its way counts for far more than it will cost, so the next need not trouble the owner. */
  #waitsForRoom(maxFee: bigint): boolean {
    const { limits, journal } = this.#parts.spending
    return limits.reasonToHold(maxFee, journal.inFlight().counted) !== undefined && !limits.reasonToHold(maxFee, 0n)
  }

  /** A call moves no money of ours, but its fee passes the limits. It is made again for as long as it is needed. */
  #call(watched: Watched, call: Exclude<Move, string>, maxFee: bigint): void {
    const { core, spending, escrow } = this.#parts
    const { name, taskId, seller } = watched.watch
    const account = escrow.accountOf(name)
    let key = `escrow:${account}:${call.name}:1`
    for (let round = 2; spending.journal.find(key); round++) key = `escrow:${account}:${call.name}:${round}`
    const purpose = `to ${call.name} the escrow of ${formatAmount(call.deposit.amount)}${taskId ? ` for task ${taskId}` : ''}`
    const expiresAtMs = call.name === 'deliver' || call.name === 'return' ? call.deposit.deadlineMs : undefined
    const order = { key, action: escrow.action(name, call), amount: 0n, maxFee, purpose, expiresAtMs }
    const terms = { ...feeTerms(name.program, seller), allowedBy: 'limits' } as const
    if (!this.submit(watched.watch, { ...order, ...terms }, `the fee ${purpose}`)) return
    this.save({ ...watched.watch, spendKey: key })
    // Only a call that was accepted can cost a fee, so only that is followed by a pause. It leaves time for more tries.
    const firstMs = core.timings.inclusionWaitMs
    const leftMs = (expiresAtMs ?? Infinity) - core.clock.now()
    const longestMs = Math.max(firstMs, Math.min(12 * HOUR_MS, leftMs / 4))
    watched.retryAtMs = core.clock.elapsedMs() + backoffMs({ firstMs, longestMs }, ++watched.tries)
  }

  #unfinishedSearch(): z.infer<typeof searchSchema> | undefined {
    const { restorations, clock } = this.#parts.core
    const restoreId = restorations.latest()?.id
    if (restoreId === undefined) return undefined
    const search = this.#search.get()
    if (search?.restoreId !== restoreId) return { restoreId, nextBlock: 1 }
    return clock.now() < (search.endsAtMs ?? Infinity) ? search : undefined
  }

  /** Deposits are public, so the chain shows those that only the lost home knew of. */
  async #searchAfterRestore(): Promise<void> {
    const { core, escrow, program } = this.#parts
    for (let search = this.#unfinishedSearch(); search; search = this.#unfinishedSearch()) {
      const isFirstPass = search.endsAtMs === undefined
      if (!isFirstPass && core.clock.elapsedMs() < this.#searchDueAtMs) return
      const { found, nextBlock, isAtEnd } = await escrow.search(program.get(), search.nextBlock)
      core.background.signal.throwIfAborted()
      for (const name of found) this.#adopt(name, isFirstPass)
      const endsAtMs = search.endsAtMs ?? (isAtEnd ? core.clock.now() + SEARCH_FOR_MS : undefined)
      if (nextBlock !== search.nextBlock || isFirstPass) this.#search.set({ ...search, nextBlock, endsAtMs })
      if (isAtEnd) this.#searchDueAtMs = core.clock.elapsedMs() + 10 * MINUTE_MS
    }
  }

  #adopt(name: DepositName, isOlderThanRestore: boolean): void {
    const { escrow } = this.#parts
    const known = this.#watched.get(escrow.accountOf(name))?.watch
    const role = name.buyer === escrow.ownAccounts()?.signer ? 'buyer' : 'provider'
    if (!known || isOlderThanRestore) this.save({ name, role, ...known, state: 'found' })
  }
}
