import { createHash, randomBytes } from 'node:crypto'
import { type Clock, HOUR_MS, MINUTE_MS } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import { Timer } from '../../../base/async/timer.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import { failureOf } from '../../../base/values/reply.ts'
import type { DeviceCall } from '../device/owner-api.ts'

/** A token ends this long after its last renewal, and after `LONGEST_SESSION_MS` in any case. */
export const TOKEN_LIFETIME_MS = 10 * MINUTE_MS
export const LONGEST_SESSION_MS = 8 * HOUR_MS
/** A view that is this far behind has been closed. */
const MAX_UNREAD_EVENTS = 10_000

interface ViewSession {
  call: DeviceCall
  ending: AbortController
  startedAt: number
  endsAt: number
  expiry: Timer
  /** Progress, chunks and replies of calls, until the view says that it has read them. */
  events: (JsonObject & { number: number })[]
  lastNumber: number
}

/** Unlocked views. Each begins calls, and polls for what came of them, with a token of its own. */
export class ViewSessions {
  readonly changed = new Emitter<void>()
  readonly #clock: Clock
  readonly #onIdle: () => void
  /** By the token's hash, so that the time of a look-up says nothing about a token. */
  readonly #sessions = new Map<string, ViewSession>()
  #running = 0
  #announcing = false

  constructor(clock: Clock, onIdle: () => void) {
    this.#clock = clock
    this.#onIdle = onIdle
  }

  /** No view is unlocked, and no call is under way. */
  get isIdle(): boolean {
    return this.#sessions.size === 0 && this.#running === 0
  }

  open(call: DeviceCall): { token: string } {
    const token = randomBytes(32).toString('base64url')
    const now = this.#clock.now()
    const session: ViewSession = {
      call,
      ending: new AbortController(),
      startedAt: now,
      endsAt: Infinity,
      expiry: new Timer(this.#clock, () => this.#end(session)),
      events: [],
      lastNumber: 0,
    }
    this.#sessions.set(hashOf(token), session)
    this.renew(token)
    return { token }
  }

  renew(token: string): Json {
    const session = this.#find(token)
    const now = this.#clock.now()
    session.endsAt = Math.min(now + TOKEN_LIFETIME_MS, session.startedAt + LONGEST_SESSION_MS)
    session.expiry.set(session.endsAt - now)
    return { status: 'renewed' }
  }

  lock(token: string): Json {
    this.#end(this.#find(token))
    return { status: 'locked' }
  }

  lockAll(): void {
    for (const session of this.#sessions.values()) this.#end(session)
  }

  begin({ token, skill, params }: { token: string; skill: string; params: JsonObject }): Json {
    const session = this.#find(token)
    const id = ++session.lastNumber
    const report = (event: JsonObject): void => {
      if (session.ending.signal.aborted) return
      if (session.events.push({ ...event, id, number: ++session.lastNumber }) > MAX_UNREAD_EVENTS) this.#end(session)
      this.#announce()
    }
    this.#running++
    void session
      .call(skill, params, {
        // A transfer outlives the lock, so that stepping away does not cut it.
        signal: ['device.put', 'device.get'].includes(skill) ? undefined : session.ending.signal,
        onProgress: (progress) => report({ progress }),
        onChunk: (chunk) => report({ chunk }),
      })
      .catch(failureOf)
      .then((reply) => {
        report({ reply })
        this.#running--
        if (this.isIdle) this.#onIdle()
      })
    return { id }
  }

  /** The events numbered above `after`. Those up to it are dropped, so a lost answer loses nothing. */
  poll({ token, after }: { token: string; after: number }): Json {
    const session = this.#find(token)
    session.events = session.events.filter(({ number }) => number > after)
    return { events: session.events }
  }

  #find(token: string): ViewSession {
    const session = this.#sessions.get(hashOf(token))
    // Timers stand still while a laptop sleeps, and the wall clock does not.
    if (session && session.endsAt > this.#clock.now()) return session
    if (session) this.#end(session)
    throw new AgentError('locked', 'The owner role is locked. Unlock it with your passphrase.')
  }

  #end(session: ViewSession): void {
    for (const [hash, other] of this.#sessions) if (other === session) this.#sessions.delete(hash)
    session.expiry.clear()
    session.ending.abort(new AgentError('locked', 'The app was locked.'))
    this.#announce()
    if (this.isIdle) this.#onIdle()
  }

  #announce(): void {
    if (this.#announcing) return
    this.#announcing = true
    this.#clock.soon(() => {
      this.#announcing = false
      this.changed.emit()
    })
  }
}

function hashOf(token: string): string {
  return createHash('sha256').update(token).digest('hex')
}
