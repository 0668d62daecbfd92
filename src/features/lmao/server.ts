import * as z from 'zod'
import { abortable, DAY_MS, HOUR_MS, MINUTE_MS, withTimeout } from '../../base/async/clock.ts'
import { ConcurrencyLimit } from '../../base/async/concurrency.ts'
import { jsonColumn } from '../../base/store/rows.ts'
import type { Caller } from '../../base/values/caller.ts'
import type { Json } from '../../base/values/json.ts'
import { failureOf, resultOf } from '../../base/values/reply.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillDescription } from '../../core/gate/registry.ts'
import { readRequest } from './request.ts'
import type { LmaoSettings } from './settings.ts'
import { StreamWriter } from './stream.ts'
import type { Arrival, LmaoTransport } from './transport.ts'
import { type Task, TOPICS, taskSchema, textMessage, textOf, VARIANTS } from './wire.ts'

const AT_ONCE = 4
const TASK_TIMEOUT_MS = 5 * MINUTE_MS
/** LMAO sends a frame four times. Replays past that get no acknowledgement, so they cost no budget. */
const MAX_ACKS = 4
/** Longer than any Store keeps a message to replay. */
const REMEMBER_MS = 7 * DAY_MS

/** `arrival` is kept until the task is answered. */
const SCHEMA = `
  CREATE TABLE lmao_served (
    key TEXT PRIMARY KEY, at_ms INTEGER NOT NULL, acks INTEGER NOT NULL, started INTEGER NOT NULL, arrival TEXT
  ) STRICT;
  CREATE INDEX lmao_served_by_time ON lmao_served (at_ms);
  CREATE INDEX lmao_served_open ON lmao_served (started, at_ms) WHERE arrival IS NOT NULL;`

const storedArrivalSchema = z
  .object({ task: taskSchema, dialect: z.enum(VARIANTS), theirKey: z.string().optional() })
  .transform(({ task, dialect, theirKey }): Arrival => ({ task, variant: dialect, theirKey }))
const openRow = z.object({ key: z.string(), arrival: jsonColumn(storedArrivalSchema) })
type OpenRow = z.infer<typeof openRow>

/** Serves LMAO tasks. Nothing authenticates a sender, so all of them share one limit. */
export class Server {
  readonly #core: Core
  readonly #transport: LmaoTransport
  readonly #settings: LmaoSettings
  readonly #places = new ConcurrencyLimit(AT_ONCE)

  constructor(core: Core, transport: LmaoTransport, settings: LmaoSettings) {
    this.#core = core
    this.#transport = transport
    this.#settings = settings
    core.store.migrate('lmao.served', [SCHEMA])
    core.retention.keep(REMEMBER_MS, 'DELETE FROM lmao_served WHERE at_ms < ?')
  }

  /** The skills that are listed in `lmao_skills` and that the gate opens to an anonymous peer. */
  exposed(): SkillDescription[] {
    const { skills, permissions } = this.#core
    if (!this.#settings.enabled.get()) return []
    return this.#settings.skills.get().flatMap((name) => {
      const skill = skills.find(name)
      return skill && permissions.mayCall(callerFor(''), skill) ? [skills.describe(skill)] : []
    })
  }

  /** Answers the tasks that the last process left. One that had begun is not run again. */
  resume(): void {
    const { store, background } = this.#core
    const text = 'The agent restarted while it worked on this task. Send it again.'
    const sql = 'SELECT key, arrival FROM lmao_served WHERE started = 1 AND arrival NOT NULL'
    for (const row of store.rows(openRow, sql)) {
      void background.run('lmao task', () => this.#answer(row, 'failed', text))
    }
    this.#startWaiting()
  }

  admit(arrival: Arrival): void {
    const { store, clock, counters, background } = this.#core
    const key = `${arrival.task.from}/${arrival.task.id}`
    const acks = store.value(z.number(), 'SELECT acks FROM lmao_served WHERE key = ?', key)
    if (acks !== undefined) {
      if (!arrival.frameId || acks >= MAX_ACKS) return
      store.run('UPDATE lmao_served SET acks = acks + 1 WHERE key = ?', key)
    } else if (this.#hasRoom()) {
      const { task, variant, theirKey, frameId } = arrival
      const stored = JSON.stringify({ task, dialect: variant, theirKey, frameId })
      store.insert('lmao_served', { key, at_ms: Math.floor(clock.now()), acks: 1, started: 0, arrival: stored })
    } else {
      counters.add('lmao_tasks_dropped')
      return
    }
    void background.run('lmao acknowledgement', () => store.durable().then(() => this.#transport.acknowledge(arrival)))
    this.#startWaiting()
  }

  /** Tasks that still wait from an earlier hour count too, so the queue is bounded. */
  #hasRoom(): boolean {
    const { store, clock } = this.#core
    const sql = `SELECT (SELECT count(*) FROM lmao_served WHERE at_ms > :since)
      + (SELECT count(*) FROM lmao_served WHERE started = 0 AND arrival NOT NULL AND at_ms <= :since)`
    const used = store.count(sql, { since: clock.now() - HOUR_MS })
    return used < this.#settings.tasksPerHour.get() && this.exposed().length > 0
  }

  #startWaiting(): void {
    const { store, background } = this.#core
    const sql = 'SELECT key, arrival FROM lmao_served WHERE started = 0 AND arrival NOT NULL ORDER BY at_ms LIMIT ?'
    for (const row of store.rows(openRow, sql, this.#places.free())) {
      store.run('UPDATE lmao_served SET started = 1 WHERE key = ?', row.key)
      void background.run('lmao task', async () => {
        await this.#places.run(() => this.#serve(row))
        this.#startWaiting()
      })
    }
  }

  async #serve(row: OpenRow): Promise<void> {
    const { store, clock, background, counters } = this.#core
    const message = 'The task took longer than the limit of 5 minutes.'
    const limit = { timeoutMs: TASK_TIMEOUT_MS, message, signal: background.signal }
    await store.durable()
    try {
      await this.#answer(row, 'completed', await withTimeout(clock, limit, (signal) => this.#run(row.arrival, signal)))
      counters.add('lmao_tasks_completed')
    } catch (error) {
      background.signal.throwIfAborted()
      const failure = failureOf(error)
      // An unexpected error, or one about our own nodes, may name things on this machine.
      const isPrivate = failure.code === 'internal' || failure.code === 'unavailable'
      await this.#answer(row, 'failed', isPrivate ? 'The agent could not do the task.' : failure.error.slice(0, 2000))
      counters.add('lmao_tasks_failed')
    }
  }

  async #run({ task: stub, variant, theirKey }: Arrival, signal: AbortSignal): Promise<string> {
    const { gate, background } = this.#core
    // Chunks cannot be encrypted, so an encrypted task gets its output in the result only.
    const stream = new StreamWriter(stub.id, background, (chunk) => {
      if (!theirKey) this.#transport.send(TOPICS[variant].stream(stub.id), chunk)
    })
    let succeeded = false
    try {
      const task = await this.#transport.offload.get(stub, 'anonymous', signal)
      const { skill, params } = readRequest(textOf(task.message), this.exposed())
      const onChunk = (chunk: Json): void => stream.write(asText(chunk))
      const result = resultOf(
        await abortable(gate.call(callerFor(task.from), skill, params, { signal, onChunk }), signal),
      )
      succeeded = true
      return result === null ? stream.text : asText(result)
    } finally {
      stream.end(succeeded)
    }
  }

  async #answer(row: OpenRow, state: Task['state'], text: string): Promise<void> {
    const { task, variant, theirKey } = row.arrival
    const { id, message, session_id } = task
    const reply: Task = {
      id,
      from: task.to,
      to: task.from,
      state,
      message,
      result: textMessage('agent', text),
      session_id,
    }
    // A reply repeats the request, unless that is what makes it too large.
    const packed =
      this.#transport.packInline(reply, theirKey) ??
      (await this.#transport.pack({ ...reply, message: { ...message, parts: [] } }, theirKey, 'anonymous'))
    if (this.#settings.enabled.get()) this.#transport.send(TOPICS[variant].inbox(task.from), packed)
    this.#core.store.run('UPDATE lmao_served SET arrival = NULL WHERE key = ?', row.key)
  }
}

function callerFor(agentId: string): Caller {
  return { kind: 'peer', address: `anonymous:lmao:${agentId}` }
}

function asText(value: Json): string {
  return typeof value === 'string' ? value : JSON.stringify(value)
}
