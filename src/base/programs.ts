import { accessSync, constants, readFileSync, statSync } from 'node:fs'
import { delimiter, isAbsolute, resolve } from 'node:path'

/** Where programs are looked for. A service may have been started with no `PATH`. */
export function searchPath(): string {
  return process.env.PATH || '/usr/local/bin:/usr/bin:/bin'
}

/** The file that running `name` in the folder `cwd` would start. */
export function findProgram(name: string, { cwd = '.', path = searchPath() } = {}): string | undefined {
  const folders = name.includes('/') ? [cwd] : path.split(delimiter).filter(isAbsolute)
  return folders.map((folder) => resolve(folder, name)).find(isProgram)
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK)
    return statSync(path).isFile()
  } catch {
    return false
  }
}

let node: string | undefined

/**
 * The Node that runs this process, for starting another. `process.execPath` may name another program: the launcher of
 * a Logos release preloads a library that answers for `/proc/self/exe` with the module host.
 */
export function nodeProgram(): string {
  node ??= process.platform === 'linux' ? fileOfOwnCode() : process.execPath
  return node
}

/** The file that the kernel has mapped where this program's code starts. See proc_pid_stat(5) and proc_pid_maps(5). */
function fileOfOwnCode(): string {
  const stat = readFileSync('/proc/self/stat', 'utf8')
  // `startcode` is field 26. Field 2 is the program's name in brackets, which may hold spaces.
  const fromThirdField = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
  const codeStart = BigInt(fromThirdField[26 - 3] ?? 0)
  const mappings = readFileSync('/proc/self/maps', 'utf8').matchAll(/^(\w+)-(\w+) [^/\n]*(\/.*?)(?: \(deleted\))?$/gm)
  const own = [...mappings].find(([, from, to]) => BigInt(`0x${from}`) <= codeStart && codeStart < BigInt(`0x${to}`))
  return own?.[3] ?? process.execPath
}
