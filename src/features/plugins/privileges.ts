import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { jsonText, listOf, parsedBy } from '../../base/values/schemas.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'

/**
 * The content of the file that a privilege is for. `null` is no file at all. It is missing only until the skills have
 * loaded, for what was given by name as the agent started, or was stored by a release that went by names.
 */
type Tie = { sha256?: string | null }
type Privilege = Tie & { skills?: string[] }
type PrivilegeSetting = Setting<ReadonlyMap<string, Privilege>>

const nameSchema = z.string().trim().toLowerCase()
const tieShape = {
  sha256: z
    .string()
    .regex(/^[0-9a-f]{64}$/, 'Expected a SHA-256 in hexadecimal.')
    .nullish(),
}
const grantSchema = z.preprocess(
  (given) => (Array.isArray(given) ? { skills: given } : given),
  z.strictObject({ skills: z.array(nameSchema), ...tieShape }),
)

/**
 * What the owner allows one third-party skill beyond the rest. The owner gives a name, and the privilege is tied to
 * the file that has that name then, so that no other file inherits it by taking the name.
 */
export class Privileges {
  /** The SHA-256 of each loaded skill, by its name. */
  readonly loaded = new Map<string, string>()
  readonly #grants: PrivilegeSetting
  readonly #trusted: PrivilegeSetting
  #skillsHaveLoaded = false

  constructor(core: Core) {
    this.#grants = this.#define(core, {
      key: 'skill_grants',
      description:
        'The skills that each third-party skill may call, while its file stays as it is now: ' +
        '`{"report":["storage.upload","agent.*"]}`.',
      schema: jsonText(z.record(nameSchema, grantSchema)),
    })
    const names = listOf(nameSchema, 1000).transform((all) => Object.fromEntries(all.map((name) => [name, {}])))
    this.#trusted = this.#define(core, {
      key: 'trusted_commands',
      description:
        'The wrapped commands that may run where the sandbox does not work, while their files stay as they are now.',
      schema: z.preprocess(
        (given: Json) =>
          isObject(given) || /^\s*\{/.test(String(given)) ? given : (names.safeParse(given).data ?? given),
        jsonText(z.record(nameSchema, z.strictObject(tieShape), 'Expected a list of names.')),
      ),
    })
  }

  /** Call once the skills folder has been read for the first time. */
  tieToLoadedFiles(): void {
    for (const setting of [this.#grants, this.#trusted]) {
      setting.set(new Map([...setting.get()].map(([name, privilege]) => [name, this.#tied(name, privilege)])))
    }
    this.#skillsHaveLoaded = true
  }

  /** What the skill with this name and content may call. Throws if the owner granted that to other content. */
  grantOf(name: string, sha256: string | undefined): string[] {
    const grant = this.#grants.get().get(name)
    if (grant === undefined || (sha256 !== undefined && grant.sha256 === sha256)) return grant?.skills ?? []
    throw new AgentError(
      'forbidden',
      'Its file is not the one that was granted. The owner must set skill_grants again.',
    )
  }

  isTrusted(name: string, sha256: string): boolean {
    return this.#trusted.get().get(name)?.sha256 === sha256
  }

  findings(): Finding[] {
    return [this.#grants, this.#trusted].flatMap((setting) =>
      [...setting.get()]
        .filter(([name, { sha256 }]) => this.loaded.has(name) && this.loaded.get(name) !== sha256)
        .map(([name]) => ({
          check: 'skill',
          state: 'warning',
          detail: `The file of ${name} is not the one that ${setting.definition.key} was set for.`,
          mend: `If you trust it as it is now, set ${setting.definition.key} again.`,
        })),
    )
  }

  #define(
    core: Core,
    { schema, ...about }: { key: string; description: string; schema: z.ZodType<Record<string, Privilege>> },
  ): PrivilegeSetting {
    const tie = (given: Record<string, Privilege>): ReadonlyMap<string, Privilege> => {
      if (!this.#skillsHaveLoaded) return new Map(Object.entries(given))
      const entries = Object.entries(given).map(([name, privilege]): [string, Privilege] => {
        if (this.loaded.has(name) || privilege.sha256 !== undefined) return [name, this.#tied(name, privilege)]
        const current = setting.get().get(name)
        if (current) return [name, { ...privilege, sha256: current.sha256 }]
        throw new Error(`No third-party skill named "${name.slice(0, 80)}" is loaded. Save its file first.`)
      })
      return new Map(entries)
    }
    const setting: PrivilegeSetting = core.settings.define({
      ...about,
      schema: schema.transform(parsedBy(tie)),
      initial: new Map(),
      tightens: (next, current) => [...next].every(([name, privilege]) => isWithin(privilege, current.get(name))),
    })
    return setting
  }

  #tied(name: string, privilege: Privilege): Privilege {
    return privilege.sha256 === undefined ? { ...privilege, sha256: this.loaded.get(name) ?? null } : privilege
  }
}

function isWithin({ sha256, skills = [] }: Privilege, current: Privilege | undefined): boolean {
  return current !== undefined && current.sha256 === sha256 && skills.every((skill) => current.skills?.includes(skill))
}
