import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { wholeNumber } from '../../base/values/schemas.ts'
import { isPerson } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'

const MIGRATIONS = [
  // `source` is the label of the skill's file, because a file that does not load has no name.
  `CREATE TABLE skill_logs (id INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT NOT NULL, at INTEGER NOT NULL, line TEXT NOT NULL) STRICT;
   CREATE INDEX skill_logs_by_source ON skill_logs (source, id)`,
]

const KEPT_LINES = 1000
const KEEP_MS = 7 * DAY_MS
const LONGEST_LINE = 2000

const lineRow = z.object({ id: z.number(), at: z.number(), line: z.string() })
const logSchema = z.object({ lines: z.array(z.object({ id: z.number(), at: z.string(), text: z.string() })) })
export type SkillLog = z.infer<typeof logSchema>

/**
 * What third-party skills print, and the stack traces of what they throw. That may repeat a buyer's input, so it is
 * kept in the database and stays out of the agent's log.
 */
export class SkillLogs {
  readonly #core: Core

  constructor(core: Core) {
    this.#core = core
    core.store.migrate('skill_logs', MIGRATIONS)
    core.retention.keep(KEEP_MS, 'DELETE FROM skill_logs WHERE at < ?')
  }

  write(source: string, text: string): void {
    const { store, clock, background } = this.#core
    if (background.signal.aborted) return
    void background.run('skill log', () => {
      for (const line of text.replace(/\n$/, '').split('\n').slice(-KEPT_LINES)) {
        store.insert('skill_logs', { source, at: Math.floor(clock.now()), line: line.slice(0, LONGEST_LINE) })
      }
      const newestToDrop = 'SELECT id FROM skill_logs WHERE source = ? ORDER BY id DESC LIMIT 1 OFFSET ?'
      store.run(`DELETE FROM skill_logs WHERE source = ? AND id <= (${newestToDrop})`, source, source, KEPT_LINES)
    })
  }

  /** Adds `meta.skill_logs`. `sourceOf` finds the source for a skill's name or file. */
  addSkill(sourceOf: (skill: string) => string | undefined): void {
    this.#core.skills.add({
      name: 'meta.skill_logs',
      description: 'Shows the owner or an operator what a third-party skill printed, and its stack traces.',
      effect: 'read',
      input: z.strictObject({
        skill: z.string().trim().describe("The skill's name, or its file in the skills folder."),
        limit: wholeNumber(1, KEPT_LINES).default(100).describe('How many of the last lines. By default 100.'),
        after: wholeNumber(0, Number.MAX_SAFE_INTEGER).default(0).describe('Only lines after the one with this id.'),
      }),
      output: () => logSchema,
      run: ({ skill, limit, after }, { caller }) => {
        if (!isPerson(caller))
          throw new AgentError('forbidden', "Only the owner or an operator may read a skill's log.")
        const source = sourceOf(skill)
        if (source === undefined) {
          throw new AgentError('not_found', `No third-party skill has the name or file "${skill.slice(0, 80)}".`)
        }
        const query = 'SELECT id, at, line FROM skill_logs WHERE source = ? AND id > ? ORDER BY id DESC LIMIT ?'
        const rows = this.#core.store.rows(lineRow, query, source, after, limit).reverse()
        return { lines: rows.map(({ id, at, line }) => ({ id, at: new Date(at).toISOString(), text: line })) }
      },
    })
  }
}
