import type * as z from 'zod'
import { messageOf } from '../../base/values/errors.ts'
import { safeParse } from '../../base/values/schemas.ts'
import type { Core } from '../gate/core.ts'

/** One handler for each kind of frame. `Origin` says where a frame came from. */
export class Handlers<Origin> {
  readonly #core: Core
  readonly #handlers = new Map<string, (origin: Origin, body: unknown) => void>()

  constructor(core: Core) {
    this.#core = core
  }

  add<Body>(kind: string, schema: z.ZodType<Body>, handler: (frame: Origin & { body: Body }) => void): void {
    if (this.#handlers.has(kind)) throw new Error(`Frames of kind ${kind} have a handler already`)
    this.#handlers.set(kind, (origin, body) => {
      const parsed = safeParse(schema, body)
      if (parsed.success) this.#core.store.atomically(() => handler({ body: parsed.data, ...origin }))
      else this.#core.counters.add('frames_dropped')
    })
  }

  /** A handler that throws leaves no write behind. */
  deliver(origin: Origin, kind: string, body: unknown): void {
    const { counters, log } = this.#core
    const handler = this.#handlers.get(kind)
    try {
      if (handler) handler(origin, body)
      else counters.add('frames_dropped')
    } catch (error) {
      counters.add('frames_dropped')
      log.debug({ kind, error: messageOf(error) }, 'a frame was dropped')
    }
  }
}
