import { abortable, DAY_MS, HOUR_MS, MINUTE_MS } from '../../base/async/clock.ts'
import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { failureOf, resultOf } from '../../base/values/reply.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillDescription } from '../../core/gate/registry.ts'
import type { Arrival, Link } from './link.ts'
import { readRequest } from './request.ts'
import type { LmaoSettings } from './settings.ts'
import { StreamWriter } from './stream.ts'
import { type Task, TOPICS, textMessage, textOf } from './wire.ts'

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

type OpenRow = { key: string; arrival: string }

/** Serves LMAO tasks. Nothing authenticates a sender, so all of them share one allowance. */
export class Server {
  readonly #core: Core
  readonly #link: Link
  readonly #settings: LmaoSettings
  #running = 0

  constructor(core: Core, link: Link, settings: LmaoSettings) {
    this.#core = core
    this.#link = link
    this.#settings = settings
    const { store, clock, background } = core
    store.migrate('lmao.served', [SCHEMA])
    const forget = () => store.run('DELETE FROM lmao_served WHERE at_ms < ?', clock.now() - REMEMBER_MS)
    background.every('lmao task retention', HOUR_MS, forget)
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
    for (const row of store.all<OpenRow>(
      'SELECT key, arrival FROM lmao_served WHERE started = 1 AND arrival NOT NULL',
    )) {
      void background.run('lmao task', () => this.#answer(row, 'failed', text))
    }
    this.#startWaiting()
  }

  admit(arrival: Arrival): void {
    const { store, clock, counters, background } = this.#core
    const key = `${arrival.task.from}/${arrival.task.id}`
    const known = store.get<{ acks: number }>('SELECT acks FROM lmao_served WHERE key = ?', key)
    if (known) {
      if (!arrival.frameId || known.acks >= MAX_ACKS) return
      store.run('UPDATE lmao_served SET acks = acks + 1 WHERE key = ?', key)
    } else if (this.#hasRoom()) {
      store.run('INSERT INTO lmao_served VALUES (?, ?, 1, 0, ?)', key, Math.floor(clock.now()), JSON.stringify(arrival))
    } else {
      counters.add('lmao_tasks_dropped')
      return
    }
    void background.run('lmao acknowledgement', () => store.durable().then(() => this.#link.acknowledge(arrival)))
    this.#startWaiting()
  }

  /** Tasks that still wait from an earlier hour count too, so the queue is bounded. */
  #hasRoom(): boolean {
    const { store, clock } = this.#core
    const sql = `SELECT (SELECT count(*) FROM lmao_served WHERE at_ms > :since)
      + (SELECT count(*) FROM lmao_served WHERE started = 0 AND arrival NOT NULL AND at_ms <= :since) AS used`
    const used = store.get<{ used: number }>(sql, { since: clock.now() - HOUR_MS })?.used ?? 0
    return used < this.#settings.tasksPerHour.get() && this.exposed().length > 0
  }

  #startWaiting(): void {
    const { store, background } = this.#core
    const sql = 'SELECT key, arrival FROM lmao_served WHERE started = 0 AND arrival NOT NULL ORDER BY at_ms LIMIT ?'
    for (const row of store.all<OpenRow>(sql, AT_ONCE - this.#running)) {
      store.run('UPDATE lmao_served SET started = 1 WHERE key = ?', row.key)
      this.#running++
      void background.run('lmao task', async () => {
        await this.#serve(row).finally(() => this.#running--)
        this.#startWaiting()
      })
    }
  }

  async #serve(row: OpenRow): Promise<void> {
    const { store, background, counters } = this.#core
    await store.durable()
    try {
      await this.#answer(row, 'completed', await this.#run(JSON.parse(row.arrival) as Arrival))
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

  async #run({ task: stub, dialect, theirKey }: Arrival): Promise<string> {
    const { gate, background } = this.#core
    const deadline = new AbortController()
    const tooSlow = new AgentError('timeout', 'The task took longer than the limit of 5 minutes.')
    const cancelDeadline = background.after('lmao deadline', TASK_TIMEOUT_MS, () => deadline.abort(tooSlow))
    const { signal } = deadline
    // Chunks cannot be encrypted, so an encrypted task gets its output in the result only.
    const stream = new StreamWriter(stub.id, background, (chunk) => {
      if (!theirKey) this.#link.send(TOPICS[dialect].stream(stub.id), chunk)
    })
    let succeeded = false
    try {
      const task = await this.#link.offload.get(stub, 'anonymous', signal)
      const { skill, params } = readRequest(textOf(task.message), this.exposed())
      const onChunk = (chunk: Json): void => stream.write(asText(chunk))
      const result = resultOf(
        await abortable(gate.call(callerFor(task.from), skill, params, { signal, onChunk }), signal),
      )
      succeeded = true
      return result === null ? stream.text : asText(result)
    } finally {
      cancelDeadline()
      stream.end(succeeded)
    }
  }

  async #answer(row: OpenRow, state: Task['state'], text: string): Promise<void> {
    const { task, dialect, theirKey } = JSON.parse(row.arrival) as Arrival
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
      this.#link.packInline(reply, theirKey) ??
      (await this.#link.pack({ ...reply, message: { ...message, parts: [] } }, theirKey, 'anonymous'))
    if (this.#settings.enabled.get()) this.#link.send(TOPICS[dialect].inbox(task.from), packed)
    this.#core.store.run('UPDATE lmao_served SET arrival = NULL WHERE key = ?', row.key)
  }
}

function callerFor(agentId: string): Caller {
  return { kind: 'peer', address: `anonymous:lmao:${agentId}` }
}

function asText(value: Json): string {
  return typeof value === 'string' ? value : JSON.stringify(value)
}
