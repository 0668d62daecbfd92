// What a grant, or trust in a command, is tied to.
import { createHash } from 'node:crypto'
import { createReadStream, statSync } from 'node:fs'
import { readdir, readFile } from 'node:fs/promises'
import { dirname, join, relative, resolve } from 'node:path'
import * as z from 'zod'
import { ancestors, contains } from '../../core/gate/paths.ts'

const JAVASCRIPT = /\.[cm]?[jt]s$/i
const IMPORTABLE = /\.([cm]?[jt]s|json|wasm|node)$/i
/** A trusted command may write in its folder, so only what looks like a program counts there. */
const PROGRAM = /\.([cm]?[jt]s|py|sh|rb|pl|php|lua|awk|so)$/i
const IMPORTS = /\b(?:from|import|require)[\s(]*['"`]([^'"`\n]{1,300})['"`]/g
const PACKAGE_NAME = /^(@[^/]+\/)?\w[^/]*/
const LOCK_FILES = ['package-lock.json', 'pnpm-lock.yaml', 'yarn.lock']
const commandSchema = z.object({ command: z.array(z.string()) })

/**
 * The SHA-256 of a skill's file, with the code beside it that it imports or runs. With a folder of its own, that is all
 * the code there. Installed packages, there or above, count by their manifest and their lock file.
 */
export async function digestOfSkill(file: { path: string; hasOwnFolder: boolean }, bytes?: Buffer): Promise<string> {
  const { path, hasOwnFolder } = file
  const main = bytes ?? (await readFile(path))
  const folder = dirname(path)
  const isCommand = /\.json$/i.test(path)
  const covered = new Set([path, ...(isCommand ? wordsIn(folder, main.toString()).filter(isProgram) : [])])
  if (hasOwnFolder) for await (const other of filesIn(folder, isCommand ? PROGRAM : IMPORTABLE)) covered.add(other)
  const others: string[] = []
  const packages = new Set<string>()
  // The set grows while it is walked.
  for (const one of covered) {
    if (!contains(folder, one) || !isFile(one)) continue
    if (one !== path) others.push(JSON.stringify([relative(path, one), await digestOfFile(one)]))
    if (!JAVASCRIPT.test(one)) continue
    for (const [, name = ''] of (await readFile(one, 'utf8')).matchAll(IMPORTS)) {
      for (const next of pathsOfImport(folder, one, name)) covered.add(next)
      for (const record of recordsOfPackage(one, name)) packages.add(record)
    }
  }
  // Without their paths, which change when a home is restored into another folder.
  for (const record of packages) others.push(await digestOfFile(record))
  return others.length === 0 ? sha256Of(main) : sha256Of([sha256Of(main), ...others.sort()].join('\n'))
}

export function sha256Of(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('hex')
}

/** The paths that a wrapper's command may name. */
function wordsIn(folder: string, manifest: string): string[] {
  try {
    const { command } = commandSchema.parse(JSON.parse(manifest.trim()))
    return command.flatMap((argument) => [argument, ...argument.split(/\s+/)]).map((word) => resolve(folder, word))
  } catch {
    // It wraps a module, or its loader will say what is wrong with it.
    return []
  }
}

/** The paths that an import in the module at `path` may stand for. */
function pathsOfImport(folder: string, path: string, name: string): string[] {
  if (name.startsWith('.')) return ['', '.js', '/index.js'].map((ending) => resolve(dirname(path), name + ending))
  return name.startsWith('node:') ? [] : [join(folder, 'package-lock.json')]
}

/** The files that tell which version of a package the module at `path` gets. The agent's own is trusted in any. */
function recordsOfPackage(path: string, name: string): string[] {
  const packageName = PACKAGE_NAME.exec(name)?.[0]
  if (packageName === undefined || packageName === 'logos-agent') return []
  const manifest = join('node_modules', packageName, 'package.json')
  const project = ancestors(dirname(path)).find((folder) => isFile(join(folder, manifest)))
  return project ? [manifest, ...LOCK_FILES].map((record) => join(project, record)).filter(isFile) : []
}

async function* filesIn(folder: string, names: RegExp): AsyncGenerator<string> {
  // What the agent cannot list, the skill cannot either.
  for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
    if (entry.name === 'node_modules' || entry.name === '.git') continue
    if (entry.isDirectory()) yield* filesIn(join(folder, entry.name), names)
    else if (names.test(entry.name)) yield join(folder, entry.name)
  }
}

function isProgram(path: string): boolean {
  return PROGRAM.test(path) || (isFile(path) && (statSync(path).mode & 0o111) !== 0)
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile()
  } catch {
    return false
  }
}

async function digestOfFile(path: string): Promise<string> {
  const hash = createHash('sha256')
  for await (const part of createReadStream(path)) hash.update(part)
  return hash.digest('hex')
}
