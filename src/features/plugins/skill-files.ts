import { existsSync } from 'node:fs'
import { readdir, readFile, realpath } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { decodeText } from '../../base/values/decode.ts'
import { AgentError } from '../../base/values/errors.ts'
import { contains } from '../../core/gate/paths.ts'
import { homeAround } from './sandbox/home-search.ts'
import { digestOfSkill } from './skill-digest.ts'

/** A skill's file as it was when it was read. */
export interface SkillFile {
  /** Its path from the skills folder, such as `count.mjs` or `report/skill.mjs`. */
  label: string
  /** The folder in this path is a real one. The file itself may be a link. */
  path: string
  hasOwnFolder: boolean
  text: string
  /** See `digestOfSkill`. */
  sha256: string
}

export const SKILL_NAME = /^[a-z][a-z0-9_.-]{0,63}$/
const LOOSE_FILE = /^(?!\.|package(-lock)?\.json$|[jt]sconfig\.json$).*\.(mjs|js|json)$/i
export const MAIN_FILES = ['skill.mjs', 'skill.js', 'skill.json']

/** The label of each skill in the skills folder: a file there, or the main file of a folder there. */
export async function listSkillFiles(folder: string): Promise<string[]> {
  return (await readdir(folder)).flatMap((name) => {
    if (name.startsWith('.') || name === 'node_modules') return []
    const main = MAIN_FILES.map((file) => join(name, file)).find((label) => existsSync(join(folder, label)))
    return main ?? (LOOSE_FILE.test(name) ? name : [])
  })
}

/** The folders in the skills folder that each belong to one skill. */
export async function skillFoldersIn(folder: string): Promise<string[]> {
  const labels = await listSkillFiles(folder)
  return labels.filter((label) => label !== basename(label)).map((label) => join(folder, dirname(label)))
}

/** `folder` is the real path of the skills folder. */
export async function readSkillFile(folder: string, label: string): Promise<SkillFile> {
  const path = join(await realpath(join(folder, dirname(label))), basename(label))
  const real = await realpath(path)
  const home = homeAround(real)
  if (home !== undefined && !(contains(folder, real) && home === homeAround(folder))) {
    throw new AgentError('forbidden', `It leads into the home ${home}.`)
  }
  const bytes = await readFile(real)
  const place = { path, hasOwnFolder: label !== basename(label) }
  return { label, ...place, text: decodeText(bytes, 'The file'), sha256: await digestOfSkill(place, bytes) }
}
