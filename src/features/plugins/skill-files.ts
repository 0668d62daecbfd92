import { createHash } from 'node:crypto'
import { createReadStream, existsSync } from 'node:fs'
import { readdir, readFile, realpath } from 'node:fs/promises'
import { basename, dirname, join, relative } from 'node:path'
import { decodeText } from '../../base/values/decode.ts'
import { AgentError } from '../../base/values/errors.ts'
import { contains } from '../../core/gate/paths.ts'
import { homeAround } from './sandbox/home-search.ts'

/** A skill's file as it was when it was read. */
export interface SkillFile {
  /** Its path from the skills folder, such as `count.mjs` or `report/skill.mjs`. */
  label: string
  /** The folder in this path is a real one. The file itself may be a link. */
  path: string
  hasOwnFolder: boolean
  text: string
  /** See `contentOf`. */
  sha256: string
}

export const SKILL_NAME = /^[a-z][a-z0-9_.-]{0,63}$/
const LOOSE_FILE = /^(?!\.|package(-lock)?\.json$|[jt]sconfig\.json$).*\.(mjs|js|json)$/i
const IMPORTABLE = /\.([cm]?[jt]s|json|wasm|node)$/i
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
  return { label, ...place, text: decodeText(bytes, 'The file'), sha256: await contentOf(place, bytes) }
}

/**
 * The SHA-256 of the file. For a script with a folder of its own, it also covers all that the script can import there.
 * Installed packages count by their lock file.
 */
export async function contentOf(file: Pick<SkillFile, 'path' | 'hasOwnFolder'>, bytes?: Buffer): Promise<string> {
  const { path, hasOwnFolder } = file
  const main = sha256Of(bytes ?? (await readFile(path)))
  if (!hasOwnFolder || path.endsWith('.json')) return main
  const others: string[] = []
  for await (const other of importableIn(dirname(path))) {
    if (other !== path) others.push(JSON.stringify([relative(path, other), await digestOfFile(other)]))
  }
  return others.length === 0 ? main : sha256Of([main, ...others.sort()].join('\n'))
}

async function* importableIn(folder: string): AsyncGenerator<string> {
  // What the agent cannot list, the script cannot import.
  for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
    if (entry.name === 'node_modules' || entry.name === '.git') continue
    if (entry.isDirectory()) yield* importableIn(join(folder, entry.name))
    else if (entry.isFile() && IMPORTABLE.test(entry.name)) yield join(folder, entry.name)
  }
}

async function digestOfFile(path: string): Promise<string> {
  const hash = createHash('sha256')
  for await (const part of createReadStream(path)) hash.update(part)
  return hash.digest('hex')
}

export function sha256Of(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('hex')
}
