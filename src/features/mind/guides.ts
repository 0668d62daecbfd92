import { readdir, readFile, realpath, stat } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import * as z from 'zod'
import { grantCovers } from '../../base/values/caller.ts'
import { decodeText } from '../../base/values/decode.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { jsonText } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { grantSchema } from '../../core/gate/grants.ts'
import { contains } from '../../core/gate/paths.ts'
import type { Setting } from '../../core/gate/settings.ts'
import { guideSource } from './outside-text.ts'
import { shorten } from './turn.ts'

const MAIN_FILE = 'SKILL.md'
const MAX_GUIDES = 100
const MAX_FILE_BYTES = 256 * 1024
const GUIDE_NAME = /^[a-z0-9][a-z0-9-]{0,63}$/
const FRONT_MATTER = /^\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)/s

const guideName = z.string().trim().toLowerCase().regex(GUIDE_NAME, 'Use up to 64 letters, digits and dashes.')

/**
 * A guide is a folder with a `SKILL.md`, in the skills folder: instructions that the model reads when it needs them.
 * Nothing in it is run. Someone else wrote it, so it is outside text, with no rights but those that the owner grants.
 */
export class Guides {
  readonly #core: Core
  readonly #grants: Setting<Record<string, string[]>>

  constructor(core: Core) {
    this.#core = core
    this.#grants = core.settings.define({
      key: 'guide_grants',
      description: 'What a turn may do unasked on the word of a SKILL.md guide: `{"NAME": ["storage.upload"]}`.',
      schema: jsonText(z.record(guideName, grantSchema)),
      initial: {},
      tightens: (next, current) =>
        Object.entries(next).every(([name, grant]) => grant.every((entry) => grantCovers(current[name] ?? [], entry))),
    })
    this.#addSkills()
  }

  /** Whether `source`, which names some outside text, is a guide to which the owner has granted this skill. */
  grants(source: string, skill: string): boolean {
    return Object.entries(this.#grants.get()).some(
      ([name, grant]) => source === guideSource(name) && grantCovers(grant, skill),
    )
  }

  async names(): Promise<string[]> {
    const candidates = (await readdir(this.#folder()).catch(() => [])).filter((name) => GUIDE_NAME.test(name)).sort()
    const files = await Promise.all(
      candidates.map((name) => stat(join(this.#folder(), name, MAIN_FILE)).catch(() => {})),
    )
    return candidates.filter((_, index) => files[index]?.isFile()).slice(0, MAX_GUIDES)
  }

  #folder(): string {
    const { settings, home } = this.#core
    const chosen = settings
      .all()
      .find(({ definition }) => definition.key === 'skills_dir')
      ?.get()
    return typeof chosen === 'string' ? chosen : join(home, 'skills')
  }

  async #read(name: string, file: string): Promise<string> {
    const missing = new AgentError('not_found', `The guide ${name} has no file ${file.slice(0, 200)}. See guide.list.`)
    if (!(await this.names()).includes(name)) throw missing
    const root = await realpath(join(this.#folder(), name))
    const path = await realpath(resolve(root, file)).catch(() => undefined)
    // A link or a `..` could lead to the home's secrets.
    if (path === undefined || !contains(root, path)) throw missing
    const about = await stat(path)
    if (!about.isFile()) throw missing
    if (about.size > MAX_FILE_BYTES) throw new AgentError('limit_exceeded', `${file} is over the limit of 256 KiB.`)
    return decodeText(await readFile(path), file).replace(/\r\n?/g, '\n')
  }

  async #describe(name: string): Promise<{ name: string; description?: string; problem?: string }> {
    try {
      const { parse } = await import('yaml')
      const matter = FRONT_MATTER.exec(await this.#read(name, MAIN_FILE))?.[1] ?? ''
      const description = z.object({ description: z.string() }).safeParse(parse(matter, { logLevel: 'error' }))
        .data?.description
      if (description === undefined) return { name, problem: `${MAIN_FILE} has no description in its front matter.` }
      return { name, description: shorten(description.trim(), 1024) }
    } catch (error) {
      return { name, problem: shorten(messageOf(error), 300) }
    }
  }

  #addSkills(): void {
    const { skills } = this.#core
    const listed = () =>
      z.object({ name: z.string(), description: z.string().optional(), problem: z.string().optional() })
    skills.add({
      name: 'guide.list',
      description: 'Lists the guides: folders with a SKILL.md that says how to do some job.',
      effect: 'read',
      input: z.strictObject({}),
      output: () => z.object({ guides: z.array(listed()) }),
      run: async () => ({ guides: await Promise.all((await this.names()).map((name) => this.#describe(name))) }),
    })
    skills.add({
      name: 'guide.read',
      description: "Gives a guide's instructions, or another file of its folder.",
      effect: 'read',
      input: z.strictObject({
        name: guideName.describe("The guide's name."),
        file: z.string().trim().min(1).default(MAIN_FILE).describe('A file that its instructions refer to.'),
      }),
      output: () => z.object({ name: z.string(), text: z.string() }),
      run: async ({ name, file }) => ({ name, text: (await this.#read(name, file)).replace(FRONT_MATTER, '').trim() }),
    })
  }
}
