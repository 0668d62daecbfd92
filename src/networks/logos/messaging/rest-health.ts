import { Emitter } from '../../../base/async/emitter.ts'
import type { Log } from '../../../base/values/log.ts'
import type { MessagingFinding, MessagingState } from './port.ts'
import type { Health } from './rest-node.ts'

/** `peers` is the node's link to the rest of the network, which only publishing shows. */
type Part = 'relay' | 'store' | 'peers'

/** What a standalone node's answers have shown of it. */
export class RestHealth {
  readonly connected = new Emitter<void>()
  readonly #name: string
  readonly #log: Log
  readonly #faults = new Map<Part, string>()
  #report: Health | undefined

  constructor(name: string, log: Log) {
    this.#name = name
    this.#log = log
  }

  /** The node's own last report. There is none before the start and after the stop. */
  get report(): Health | undefined {
    return this.#report
  }

  setReport(report: Health | undefined): void {
    this.#change(() => {
      this.#report = report
    })
  }

  hasFault(part: Part): boolean {
    return this.#faults.has(part)
  }

  fail(part: Part, fault: string): void {
    if (!this.#faults.has(part)) this.#log.warn({ part, error: fault }, 'messaging node failed')
    this.#faults.set(part, fault)
  }

  /** Returns whether the part had failed. */
  recover(part: Part): boolean {
    if (!this.#faults.has(part)) return false
    this.#log.info({ part }, 'messaging node is back')
    this.#change(() => this.#faults.delete(part))
    return true
  }

  state(): MessagingState {
    const node = `The messaging node at ${this.#name}`
    const [relay, peers] = [this.#faults.get('relay'), this.#faults.get('peers')]
    if (relay) {
      const mend = 'Check the node and its log, and --messaging-url.'
      return { state: 'failed', problem: `${node} does not work.`, cause: relay, mend }
    }
    if (peers) {
      const problem = `${node} has no relay peer, so messages reach only its own clients.`
      return { state: 'failed', problem, cause: peers, mend: 'Give the node a peer, as with --staticnode.' }
    }
    if (this.#report?.ready) return { state: 'connected' }
    return { state: 'connecting', problem: `${node} is not ready.`, mend: 'Check its log and peers.' }
  }

  /** A node that does not work at all shows in the state. */
  findings(): MessagingFinding[] {
    if (this.#faults.has('relay') || !this.#report) return []
    const [check, fault] = ['messaging node', this.#faults.get('store')]
    if (!fault) return [{ check, state: 'ok', detail: `${this.#name} answers and keeps history.` }]
    const mend = 'Give the node a Store (--store or --storenode). Without one, missed messages wait to be sent again.'
    return [{ check, state: 'warning', detail: fault, mend }]
  }

  #change(change: () => void): void {
    const before = this.state().state
    change()
    if (before !== 'connected' && this.state().state === 'connected') this.connected.emit()
  }
}
