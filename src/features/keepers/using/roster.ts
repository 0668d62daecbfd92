import { backoffMs } from '../../../base/async/backoff.ts'
import { DAY_MS, HOUR_MS, isoTime, MINUTE_MS, sleep, within } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import { PendingReplies } from '../../../base/async/pending-replies.ts'
import { Throttle } from '../../../base/async/throttle.ts'
import type { Timer } from '../../../base/async/timer.ts'
import type { Address } from '../../../base/values/address.ts'
import { hasCode, messageOf } from '../../../base/values/errors.ts'
import type { Setting } from '../../../core/gate/settings.ts'
import type { KeptFileRecord } from '../../vault/catalogue.ts'
import type { Place } from '../wire.ts'
import { keeperId } from './copy-table.ts'
import { Keeper, type KeeperParts } from './keeper.ts'
import { bringUpToDate } from './sending.ts'
import { listHoldings, takeBack } from './taking-back.ts'

const RETRY = { firstMs: MINUTE_MS, growth: 3, longestMs: 6 * HOUR_MS }
const HELD = ['claimed', 'proved', 'back'] as const
const MAX_DEVICES = 3
/** Whoever has been a keeper can answer a search, under any number of addresses. */
const MAX_FOUND = 32

type Worker = { keeper: Keeper; timer: Timer; failures: number; isBusy: boolean; isCalledAgain: boolean }

export type KeeperSettings = { listed: Setting<Address[]>; wanted: Setting<number> }

/** How long a keeper may be in trouble before it has failed. A device is often off. */
function patienceWith({ isDevice }: Keeper): number {
  return isDevice ? 14 * DAY_MS : DAY_MS
}

/** All keepers that the agent knows: which of them it uses, and the work that goes on with each. */
export class Roster {
  /** A keeper has listed what it holds, or its work has come to rest. */
  readonly changed = new Emitter<void>()
  /** While it is set, keepers are only asked what they hold. */
  isOnlyListing = false
  readonly #parts: KeeperParts
  readonly #settings: KeeperSettings
  readonly #workers = new Map<string, Worker>()
  /** A keeper that is only found is asked for what it holds, and is sent nothing. */
  readonly #found = new Set<string>()
  /** A device refuses an agent that it does not talk to yet. */
  readonly #askingAgain: Throttle
  readonly #returns = new PendingReplies<string, void>()

  constructor(parts: KeeperParts, settings: KeeperSettings) {
    this.#parts = parts
    this.#settings = settings
    this.#askingAgain = new Throttle(parts.core.clock, { burst: 3, intervalMs: HOUR_MS })
    for (const state of parts.copies.keepers()) this.#add(new Keeper(parts, state))
    parts.core.config.owner.changed.on((owner) => this.#dismissOtherOwners(owner))
    settings.listed.changed.on((listed) => {
      for (const { keeper } of this.#workers.values()) {
        if (!listed.includes(keeper.state.place.address)) keeper.update({ firstRate: undefined })
      }
    })
  }

  /** The keepers that the setting names, and the owner's devices. Those that failed last come last. */
  named(): Keeper[] {
    return this.#places()
      .flatMap((place) => this.#workers.get(keeperId(place))?.keeper ?? [])
      .sort((one, other) => (one.state.failedAtMs ?? 0) - (other.state.failedAtMs ?? 0))
  }

  /** Those that are sent copies. */
  inUse(): Keeper[] {
    const { listed, wanted } = this.#settings
    const named = this.named()
    const isElsewhere = ({ state }: Keeper): boolean =>
      state.isOnThisMachine === false || listed.get().includes(state.place.address)
    return [
      ...named.filter(({ isDevice }) => !isDevice).slice(0, wanted.get()),
      ...named.filter((keeper) => keeper.isDevice && isElsewhere(keeper)),
    ]
  }

  /** Those that may hold something that this home lacks. */
  sources(): Keeper[] {
    return [...new Set([...this.named(), ...this.answering()])]
  }

  /** Those that have answered a search. */
  answering(): Keeper[] {
    return [...this.#found].flatMap((id) => this.#workers.get(id)?.keeper ?? [])
  }

  get isBusy(): boolean {
    return [...this.#workers.values()].some(({ isBusy, timer, failures }) => isBusy || (timer.isSet && failures === 0))
  }

  /** Ends the time in which keepers are only asked what they hold. */
  beginWork(): void {
    this.isOnlyListing = false
    for (const keeper of this.sources()) this.#tellIfAhead(keeper)
    this.wake(0)
  }

  found(place: Place): void {
    const id = keeperId(place)
    if (this.#found.has(id) || this.#found.size >= MAX_FOUND) return
    this.#found.add(id)
    this.#enrol(place)
    this.#workers.get(id)?.timer.set(0)
  }

  /** Looks at every keeper within `delayMs`. One that is in trouble waits for its next try, unless that is `now`. */
  wake(delayMs: number | 'now'): void {
    const { core, copies } = this.#parts
    for (const place of this.#places()) this.#enrol(place)
    const [inUse, sources] = [this.inUse(), this.sources()]
    for (const worker of this.#workers.values()) {
      const { keeper, timer } = worker
      // Copies whose check is long overdue, or that nobody checks any more, must not count.
      const countsUntilMs = inUse.includes(keeper) ? core.clock.now() - patienceWith(keeper) : Number.MAX_SAFE_INTEGER
      if (copies.due(keeper.id, 'proved', countsUntilMs, 1).length > 0) copies.doubt(keeper.id)
      if (!sources.includes(keeper)) continue
      if (delayMs === 'now') {
        worker.failures = 0
        copies.hurry(keeper.id)
      }
      if (worker.failures === 0) timer.setWithin(delayMs === 'now' ? 0 : delayMs)
    }
  }

  /** Asks the keepers for a file that is missing or damaged here. It waits for as long as files keep coming. */
  async bringBack({ name }: KeptFileRecord, signal: AbortSignal | undefined): Promise<void> {
    const { core, copies } = this.#parts
    const isWaitedFor = ({ id }: Keeper): boolean => copies.due(id, 'back', -1).includes(name)
    const mayHold = ({ id, isListed }: Keeper): boolean => !isListed || HELD.some((state) => copies.is(id, name, state))
    const holders = this.sources().filter(mayHold)
    // A time before all others puts it first in line.
    for (const { id } of holders) copies.set(id, name, 'back', -1)
    this.wake(0)
    while (holders.some((keeper) => isWaitedFor(keeper) && this.#workers.get(keeper.id)?.failures === 0)) {
      const waiting = new AbortController()
      const settled = this.#returns.wait(name, signal ? AbortSignal.any([signal, waiting.signal]) : waiting.signal)
      try {
        await within(core.clock, core.timings.payeeAnswerMs, settled, '')
      } catch (error) {
        if (!hasCode(error, 'timeout')) throw error
        if (!holders.some(({ isGivingBack }) => isGivingBack)) break
      } finally {
        waiting.abort()
      }
    }
  }

  /** A former owner has no use for the agent's backup, and could only offer it when it is out of date. */
  #dismissOtherOwners(owner: Address | null): void {
    for (const { keeper } of this.#workers.values()) {
      if (!keeper.isDevice || !keeper.state.isTracked || keeper.state.place.address === owner) continue
      keeper.tell({ backup: null })
      keeper.update({ head: undefined, backup: undefined })
    }
  }

  #places(): Place[] {
    const { core, channel } = this.#parts
    const owner = core.config.owner.get()
    const devices = (owner ? channel.devices(owner) : []).sort((one, other) => other.lastSeenMs - one.lastSeenMs)
    const agents = this.#settings.listed.get().filter((address) => address !== owner)
    return [
      ...agents.map((address) => ({ address })),
      ...devices.slice(0, MAX_DEVICES).map(({ address, device }) => ({ address, device })),
    ]
  }

  #enrol(place: Place): void {
    if (this.#workers.has(keeperId(place))) return
    this.#parts.copies.save({ place })
    this.#add(new Keeper(this.#parts, { place }))
  }

  #add(keeper: Keeper): void {
    const timer = this.#parts.core.background.timer('keepers', () => this.#work(worker))
    const worker: Worker = { keeper, timer, failures: 0, isBusy: false, isCalledAgain: false }
    this.#workers.set(keeper.id, worker)
  }

  async #work(worker: Worker): Promise<void> {
    const { core } = this.#parts
    const { keeper } = worker
    worker.isCalledAgain = true
    if (worker.isBusy) return
    worker.isBusy = true
    let startedMs = 0
    try {
      while (worker.isCalledAgain) {
        worker.isCalledAgain = false
        startedMs = core.clock.now()
        if (await this.#step(keeper)) worker.isCalledAgain = true
        worker.failures = 0
      }
    } catch (error) {
      core.background.signal.throwIfAborted()
      worker.timer.set(backoffMs(RETRY, ++worker.failures))
      this.#noteTrouble(keeper, error, startedMs)
    } finally {
      worker.isBusy = false
      this.changed.emit()
    }
  }

  /** Returns whether there was anything to do. */
  async #step(keeper: Keeper): Promise<boolean> {
    const parts = this.#parts
    const { core, channel } = parts
    const isInUse = this.inUse().includes(keeper)
    // A spare keeper is left alone until it is needed, or may have what this home lacks.
    const isWanted =
      isInUse || keeper.isDevice || core.restorations.latest() !== undefined || parts.copies.has(keeper.id, 'back')
    if (!this.sources().includes(keeper) || (!isWanted && !keeper.isListed)) return false
    // Its terms may have changed since it refused.
    const hasRefused = keeper.state.room?.mostBytes === 0
    const isAskedAgain = keeper.isDevice
      ? hasRefused && this.#askingAgain.take(keeper.id)
      : hasRefused && isInUse && keeper.state.trouble
    if (!keeper.isListed || isAskedAgain) {
      await listHoldings(parts, keeper)
      this.#tellIfAhead(keeper)
      this.changed.emit()
    }
    if (this.isOnlyListing) return false
    if (await takeBack(parts, keeper, (name) => this.#returns.answer(name))) return true
    if (!this.inUse().includes(keeper)) return false
    const inUse = (): (string | undefined)[] => this.sources().map(({ sending }) => sending)
    const hasWorked = await bringUpToDate(parts, keeper, inUse).finally(() => {
      keeper.sending = undefined
    })
    if (!hasWorked && keeper.state.trouble) keeper.update({ trouble: undefined })
    // Where messages are rationed, what is stored meanwhile gathers into one request.
    if (hasWorked) await sleep(core.clock, channel.pace().streamMs, core.background.signal)
    return hasWorked
  }

  #tellIfAhead(keeper: Keeper): void {
    const { ahead, title } = keeper
    if (!ahead || this.isOnlyListing) return
    const text = `${title} holds a backup of ${isoTime(ahead.madeAtMs)} that this home does not have. See \`agent doctor\`.`
    this.#parts.core.notices.emit({ kind: 'vault', text })
  }

  #noteTrouble(keeper: Keeper, error: unknown, startedMs: number): void {
    const { core, copies } = this.#parts
    const { trouble, failedAtMs = -1 } = keeper.state
    const [nowMs, problem] = [core.clock.now(), messageOf(error)]
    const sinceMs = trouble?.sinceMs ?? startedMs
    keeper.update({ trouble: { sinceMs, problem } })
    core.log.warn({ keeper: keeper.id, error: problem }, 'a keeper is in trouble')
    const isOverdue = nowMs - sinceMs >= patienceWith(keeper)
    if (!this.inUse().includes(keeper) || !(isOverdue || hasCode(error, 'damaged', 'forbidden'))) return
    keeper.update({ failedAtMs: nowMs })
    if (!hasCode(error, 'forbidden')) copies.doubt(keeper.id)
    this.wake(0)
    if (failedAtMs >= sinceMs) return
    const sequel = this.inUse().includes(keeper) ? 'It is tried again.' : 'The next in `keepers` takes its place.'
    core.notices.emit({ kind: 'vault', text: `${keeper.title} has failed. ${problem} ${sequel}` })
  }
}
