import type { Background } from '../../base/async/background.ts'
import { SECOND_MS } from '../../base/async/clock.ts'
import type { Timer } from '../../base/async/timer.ts'
import { MAX_TASK_BYTES } from './offload.ts'
import { type EnvelopeOf, encode, fitsOneMessage } from './wire.ts'

type Chunk = EnvelopeOf<'stream_chunk'>

const FLUSH_MS = SECOND_MS
/** Before the final one. Every chunk costs a message of the network's rate budget. */
const MAX_CHUNKS_SENT = 8
const MAX_CHUNKS_READ = 10_000

/** Joins a skill's output into few chunks. A stream that fails or grows too large is left without its final chunk. */
export class StreamWriter {
  /** All that was written. */
  text = ''
  readonly #taskId: string
  readonly #flushing: Timer
  readonly #send: (chunk: Buffer) => void
  #sentLength = 0
  #index = 0

  constructor(taskId: string, background: Background, send: (chunk: Buffer) => void) {
    this.#taskId = taskId
    this.#flushing = background.timer('lmao stream', () => this.#flush(false))
    this.#send = send
  }

  write(text: string): void {
    if (this.text.length <= MAX_TASK_BYTES) this.text += text
    if (this.#index < MAX_CHUNKS_SENT) this.#flushing.setWithin(this.#index === 0 ? 0 : FLUSH_MS)
  }

  end(succeeded: boolean): void {
    this.#flushing.clear()
    if (succeeded && this.text !== '') this.#flush(true)
    this.#index = Infinity
  }

  #flush(is_final: boolean): void {
    const text = this.text.slice(this.#sentLength)
    const chunk = encode({ type: 'stream_chunk', task_id: this.#taskId, chunk_index: this.#index, text, is_final })
    if (!fitsOneMessage(chunk)) return
    this.#index++
    this.#sentLength = this.text.length
    this.#send(chunk)
  }
}

/** Puts chunks in order, once each. */
export class StreamReader {
  text = ''
  isComplete = false
  readonly #early = new Map<number, Chunk>()
  #nextIndex = 0
  #length = 0

  /** Returns the texts that are now next in order. */
  add(chunk: Chunk): string[] {
    const index = chunk.chunk_index
    const isKnown = index < this.#nextIndex || this.#early.has(index)
    if (isKnown || index >= MAX_CHUNKS_READ || this.#length + chunk.text.length > MAX_TASK_BYTES) return []
    this.#length += chunk.text.length
    this.#early.set(index, chunk)
    const texts: string[] = []
    for (
      let next = this.#early.get(this.#nextIndex);
      next && !this.isComplete;
      next = this.#early.get(this.#nextIndex)
    ) {
      this.#early.delete(this.#nextIndex++)
      texts.push(next.text)
      this.isComplete = next.is_final
    }
    this.text += texts.join('')
    return texts
  }
}
