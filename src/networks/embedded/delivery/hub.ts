import { createHash } from 'node:crypto'
import type { Cancel, Clock } from '../../../base/async/clock.ts'
import { EVERY_TOPIC, type Transport, type TransportEvents, type WakuMessage } from './message.ts'

/** Chances are from 0 to 1, and are drawn for each receiver of each message. */
export interface Faults {
  loss?: number
  repeat?: number
  /** The chance that a message is held back by up to 100 ms, so that later ones overtake it. */
  reorder?: number
  delayMs?: number
}

/** Whether a message is kept from a node. Nodes go by the names that `module(name)` gave them. */
export type Blocks = (from: string, to: string, message: WakuMessage) => boolean

type Node = TransportEvents & { name: string }

const REORDER_MS = 100

/** A network inside one process. The same seed and the same messages give the same faults. */
export class Hub {
  readonly #clock: Clock
  readonly #seed: number
  readonly #conditions: { faults: Faults; blocks: Blocks }
  readonly #subscribers = new Map<string, Set<Node>>()
  readonly #timers = new Set<Cancel>()
  readonly #nodes = new Set<Node>()
  readonly #cutOff = new Set<string>()
  #draws = 0

  constructor(clock: Clock, seed: number, conditions: { faults: Faults; blocks: Blocks }) {
    this.#clock = clock
    this.#seed = seed
    this.#conditions = conditions
  }

  transport(name: string, events: TransportEvents): Transport {
    const node = { name, ...events }
    const unsubscribe = (topic: string): void => {
      const nodes = this.#subscribers.get(topic)
      if (nodes?.delete(node) && nodes.size === 0) this.#subscribers.delete(topic)
    }
    return {
      start: async () => {
        this.#nodes.add(node)
        node.linked(!this.#cutOff.has(name))
      },
      close: async () => {
        this.#nodes.delete(node)
        for (const topic of [...this.#subscribers.keys()]) unsubscribe(topic)
      },
      subscribe: (topic) => void this.#subscribers.set(topic, (this.#subscribers.get(topic) ?? new Set()).add(node)),
      unsubscribe,
      publish: async (message) => this.#spread(node, message),
    }
  }

  setLinked(name: string, isLinked: boolean): void {
    if (isLinked) this.#cutOff.delete(name)
    else this.#cutOff.add(name)
    for (const node of this.#nodes) if (node.name === name) node.linked(isLinked)
  }

  close(): void {
    for (const cancel of this.#timers) cancel()
  }

  #spread(from: Node, message: WakuMessage): void {
    const { faults, blocks } = this.#conditions
    if (this.#cutOff.has(from.name)) throw new Error('No peers for topic')
    for (const observer of this.#subscribers.get(EVERY_TOPIC) ?? []) observer.receive(message)
    for (const node of this.#subscribers.get(message.topic) ?? []) {
      if (node === from || this.#cutOff.has(node.name)) continue
      if (!blocks(from.name, node.name, message) && !this.#happens(faults.loss)) {
        this.#deliver(node, message)
        if (this.#happens(faults.repeat)) this.#deliver(node, message)
      }
    }
  }

  #deliver(node: Node, message: WakuMessage): void {
    const { delayMs = 0, reorder } = this.#conditions.faults
    const waitMs = delayMs + (this.#happens(reorder) ? Math.ceil(this.#draw() * REORDER_MS) : 0)
    if (waitMs === 0) {
      this.#clock.soon(() => node.receive(message))
      return
    }
    const cancel = this.#clock.after(waitMs, () => {
      this.#timers.delete(cancel)
      node.receive(message)
    })
    this.#timers.add(cancel)
  }

  #happens(chance = 0): boolean {
    return chance > 0 && this.#draw() < chance
  }

  #draw(): number {
    return (
      createHash('sha256')
        .update(`${this.#seed}/${this.#draws++}`)
        .digest()
        .readUInt32BE() /
      2 ** 32
    )
  }
}
