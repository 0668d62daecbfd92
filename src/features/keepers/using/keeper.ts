import { randomBytes } from 'node:crypto'
import { DAY_MS, withTimeout } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import type { PendingReplies } from '../../../base/async/pending-replies.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { LANE_BYTES } from '../../../core/channel/wire.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { VaultInside } from '../../vault/vault.ts'
import { type Answer, macOf, REQUEST_FRAME, type Request } from '../wire.ts'
import type { Backups, Head } from './backups.ts'
import { type CopyTable, type KeeperState, keeperId } from './copy-table.ts'

/** A request waits for a device as long as the channel keeps a frame. */
const DEVICE_ANSWER_MS = 7 * DAY_MS

/** What all the work with keepers shares. */
export interface KeeperParts extends VaultInside {
  core: Core
  channel: Channel
  copies: CopyTable
  backups: Backups
  /** The tag that a keeper on this machine gives. */
  machine: string
  /** By the keeper's address and the request's id. */
  answers: PendingReplies<string, Answer>
}

export function callSecret(core: Core): Buffer {
  return core.identity.derive('keepers/calls', LANE_BYTES)
}

/** Binds an object's name and address to its bytes, so that no keeper can pass one off as another, or alter it. */
export function tagOf({ identity, background }: Core, name: string, address: string, path: string): Promise<string> {
  return macOf(identity.derive('keepers/tags'), `${name} ${address}\n`, path, background.signal)
}

/** One keeper, as the agent knows it and talks to it. */
export class Keeper {
  readonly id: string
  /** The backup that it has been sent for. */
  sending: string | undefined
  /** Objects that it holds with the wrong bytes. It is told to drop them before it takes them again. */
  spoilt: string[] = []
  /** Whether files are on their way from it now. */
  isGivingBack = false
  readonly #parts: KeeperParts
  /** A keeper works on one request at a time, and a later one takes an earlier one's place. */
  readonly #asking = new Lock()
  #state: KeeperState

  constructor(parts: KeeperParts, state: KeeperState) {
    this.id = keeperId(state.place)
    this.#parts = parts
    this.#state = state
  }

  get state(): Readonly<KeeperState> {
    return this.#state
  }

  get isDevice(): boolean {
    return this.#state.place.device !== undefined
  }

  /** For a person. */
  get title(): string {
    const { address, device } = this.#state.place
    return device === undefined ? `The keeper ${address}` : `The device ${device} of ${address}`
  }

  /** Whether it has said what it holds since this home was last restored. */
  get isListed(): boolean {
    return this.#state.listedIn === this.#parts.backups.line
  }

  /** Its backup, if that knows something that this home does not. Nothing of the keeper's is then replaced or dropped. */
  get ahead(): Head | undefined {
    const head = this.#parts.backups.open(this.#state.head)
    return head && !this.#parts.backups.supersedes(head) ? head : undefined
  }

  update(changes: Partial<KeeperState>): void {
    this.#state = { ...this.#state, ...changes }
    this.#parts.copies.save(this.#state)
  }

  /** Rejects with `timeout`. `agentMs` is how long an agent has to answer. A device has a week. */
  ask(wishes: Omit<Request, 'id' | 'lane'>, agentMs: number): Promise<Answer> {
    const { core, answers, machine } = this.#parts
    const { address } = this.#state.place
    const timeoutMs = this.isDevice ? DEVICE_ANSWER_MS : agentMs
    const limit = { timeoutMs, message: 'It does not answer.', signal: core.background.signal }
    return this.#asking.run(async () => {
      const id = this.tell(wishes, timeoutMs)
      const answer = await withTimeout(core.clock, limit, (signal) => answers.wait(`${address} ${id}`, signal))
      const isOnThisMachine = answer.machine === undefined ? undefined : answer.machine === machine
      this.update({ room: answer.room, head: answer.head, isOnThisMachine })
      return answer
    })
  }

  /** Sends a request, and returns its id. */
  tell(wishes: Omit<Request, 'id' | 'lane'>, validMs = DEVICE_ANSWER_MS): string {
    const { core, channel } = this.#parts
    const { address, device } = this.#state.place
    const id = randomBytes(16).toString('hex')
    const request = { ...wishes, id, lane: callSecret(core).toString('hex') }
    const expiresAtMs = core.clock.now() + validMs
    channel.send(device === undefined ? address : { address, device }, REQUEST_FRAME, request, { expiresAtMs })
    core.counters.add('keeper_requests')
    return id
  }
}
