import { createHash } from 'node:crypto'

/** A stream of numbers (sfc32) that its name decides. */
export class Random {
  #state: Uint32Array

  constructor(name: string) {
    this.#state = new Uint32Array(Uint8Array.from(createHash('sha256').update(name).digest()).buffer)
  }

  word() {
    const state = this.#state
    const [a, b, c] = [state[0], state[1], state[2]]
    const next = (a + b + state[3]++) >>> 0
    state[0] = b ^ (b >>> 9)
    state[1] = c + (c << 3)
    state[2] = ((c << 21) | (c >>> 11)) + next
    return next
  }

  chance = (probability: number) => this.word() / 2 ** 32 < probability
  between = (low: number, high: number) => low + (this.word() % (high - low + 1))
  pick = <Item>(items: readonly Item[]) => items[this.word() % items.length]
  /** Picks an item, and removes it. */
  take = <Item>(items: Item[]) => items.splice(this.word() % items.length, 1)[0]

  fill<View extends ArrayBufferView>(view: View) {
    const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength)
    for (let index = 0; index < bytes.length; index++) bytes[index] = this.word()
    return view
  }
}
