// What a grant, or trust in a command, is tied to.
import { createHash } from 'node:crypto'
import { createReadStream, statSync } from 'node:fs'
import { readdir, readFile } from 'node:fs/promises'
import { dirname, join, relative, resolve } from 'node:path'
import * as z from 'zod'
import { contains } from '../../core/gate/paths.ts'

const JAVASCRIPT = /\.[cm]?[jt]s$/i
const IMPORTABLE = /\.([cm]?[jt]s|json|wasm|node)$/i
/** A trusted command may write in its folder, so only what looks like a program counts there. */
const PROGRAM = /\.([cm]?[jt]s|py|sh|rb|pl|php|lua|awk|so)$/i
const IMPORTS = /\b(?:from|import|require)[\s(]*['"`]([^'"`\n]{1,300})['"`]/g
const commandSchema = z.object({ command: z.array(z.string()) })

/**
 * The SHA-256 of a skill's file, with the code beside it that it imports or runs. With a folder of its own, that is all
 * the code there. Installed packages count by their lock file.
 */
export async function digestOfSkill(file: { path: string; hasOwnFolder: boolean }, bytes?: Buffer): Promise<string> {
  const { path, hasOwnFolder } = file
  const main = bytes ?? (await readFile(path))
  const folder = dirname(path)
  const isCommand = /\.json$/i.test(path)
  const covered = new Set([path, ...(isCommand ? wordsIn(folder, main.toString()).filter(isProgram) : [])])
  if (hasOwnFolder) for await (const other of filesIn(folder, isCommand ? PROGRAM : IMPORTABLE)) covered.add(other)
  const others: string[] = []
  // The set grows while it is walked.
  for (const one of covered) {
    if (!contains(folder, one) || !isFile(one)) continue
    if (one !== path) others.push(JSON.stringify([relative(path, one), await digestOfFile(one)]))
    if (JAVASCRIPT.test(one)) for (const next of importsOf(folder, one, await readFile(one, 'utf8'))) covered.add(next)
  }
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

/** The paths that a module's imports may stand for. */
function importsOf(folder: string, path: string, code: string): string[] {
  return [...code.matchAll(IMPORTS)].flatMap(([, name = '']) => {
    if (name.startsWith('.')) return ['', '.js', '/index.js'].map((ending) => resolve(dirname(path), name + ending))
    return name.startsWith('node:') ? [] : [join(folder, 'package-lock.json')]
  })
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
