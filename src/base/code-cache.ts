// Loads the built program with the bytecode that an earlier run compiled, which is about half of a start.
// Node's own cache begins with release 22, and leaves out every function that is compiled at its first call.
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { createRequire } from 'node:module'
import { homedir } from 'node:os'
import { dirname, isAbsolute, join } from 'node:path'
import { Script } from 'node:vm'
import { crc32 } from 'node:zlib'

/** By then a start has ended, and V8 has not yet dropped the bytecode of functions that ran only once. */
const SAVE_AFTER_MS = 2000
const CHECKSUM_BYTES = 4
/** The installation's folder, `logos-agent`, and the user's folder for caches. */
const OWN_LEVELS = 3

type Chunk = { script: Script; module: { exports: unknown }; sourceChecksum: number; cachedBytes: number }

/** Where this user's bytecode may be. This process uses the first, and one without XDG_CACHE_HOME the last. */
export function codeCacheFolders(): string[] {
  // Under Logos Core, HOME is a folder inside the agent's home.
  const usual = attempt(() => join(process.env.AGENT_USER_HOME || homedir(), '.cache'))
  const isInReach = (path: string): boolean =>
    attempt(() => statSync(path, { throwIfNoEntry: false }) ?? true) !== undefined
  return [process.env.XDG_CACHE_HOME, usual]
    .flatMap((base) => (base && isAbsolute(base) ? join(base, 'logos-agent') : []))
    .filter(isInReach)
}

/** One for each installation and release of Node. */
function cacheFolderFor(codeFolder: string): string | undefined {
  const [base] = codeCacheFolders()
  return base && privateFolder(join(base, `${process.version}-${process.arch}-${crc32(codeFolder).toString(16)}`))
}

/** Loads the CommonJS files of one folder. A cache that is missing, stale, damaged or unwritable costs only time. */
export class CodeCache {
  readonly #codeFolder: string
  readonly #cacheFolder: string | undefined
  readonly #requirePackage: NodeJS.Require
  readonly #chunks = new Map<string, Chunk>()
  #saving: NodeJS.Timeout | undefined

  /** A command may end at once, so it `savesAtExit`. A daemon must write nothing after it has said that it has stopped. */
  constructor(codeFolder: string, { savesAtExit }: { savesAtExit: boolean }) {
    this.#codeFolder = codeFolder
    this.#cacheFolder = attempt(() => cacheFolderFor(codeFolder))
    this.#requirePackage = createRequire(join(codeFolder, '/'))
    if (savesAtExit) process.on('exit', () => this.#saving && this.#save())
  }

  readonly require = (id: string): unknown => {
    if (!id.startsWith('./')) return this.#requirePackage(id)
    const name = id.slice(2)
    return (this.#chunks.get(name) ?? this.#load(name)).module.exports
  }

  #load(name: string): Chunk {
    const filename = join(this.#codeFolder, name)
    const source = readFileSync(filename)
    const sourceChecksum = crc32(source)
    const cachedData = attempt(() => this.#read(name, sourceChecksum))
    const script = new Script(`(function(require,module,__filename,__dirname){${source}\n})`, { filename, cachedData })
    const cachedBytes = cachedData && !script.cachedDataRejected ? cachedData.length : 0
    if (cachedBytes === 0) this.#saving ??= setTimeout(() => this.#save(), SAVE_AFTER_MS).unref()
    const chunk = { script, module: { exports: {} }, sourceChecksum, cachedBytes }
    script.runInThisContext()(this.require, chunk.module, filename, this.#codeFolder)
    this.#chunks.set(name, chunk)
    return chunk
  }

  /** V8 checks neither that bytecode is whole nor that it is of this source, and would run it all the same. */
  #read(name: string, sourceChecksum: number): Buffer | undefined {
    if (!this.#cacheFolder) return undefined
    const stored = readFileSync(join(this.#cacheFolder, name))
    const bytecode = stored.subarray(CHECKSUM_BYTES)
    return stored.readUInt32BE() === crc32(bytecode, sourceChecksum) ? bytecode : undefined
  }

  /** A run that met new code has often compiled more of the old too, so every chunk that has grown is written. */
  #save(): void {
    this.#saving = undefined
    const folder = this.#cacheFolder
    if (!folder) return
    attempt(() => {
      const current = new Set(readdirSync(this.#codeFolder))
      for (const name of readdirSync(folder)) if (!current.has(name)) rmSync(join(folder, name), { force: true })
    })
    for (const [name, chunk] of this.#chunks) attempt(() => saveIfGrown(chunk, join(folder, name)))
  }
}

function saveIfGrown(chunk: Chunk, path: string): void {
  const bytecode = chunk.script.createCachedData()
  if (bytecode.length <= chunk.cachedBytes) return
  const checksum = Buffer.alloc(CHECKSUM_BYTES)
  checksum.writeUInt32BE(crc32(bytecode, chunk.sourceChecksum))
  writeFileSync(`${path}.${process.pid}`, Buffer.concat([checksum, bytecode]), { mode: 0o600 })
  renameSync(`${path}.${process.pid}`, path)
  chunk.cachedBytes = bytecode.length
}

/**
 * Whoever can write to the cache can run code as this user, so a folder that others could change or replace is not used.
 * The result has no link in it, for that could be pointed elsewhere later.
 */
function privateFolder(path: string): string | undefined {
  mkdirSync(path, { recursive: true, mode: 0o700 })
  const real = realpathSync.native(path)
  for (let folder = real, level = 0; ; folder = dirname(folder), level++) {
    const { uid, mode } = statSync(folder)
    const [isOurs, isShared, isSticky] = [uid === process.getuid?.(), (mode & 0o022) !== 0, (mode & 0o1000) !== 0]
    // In a sticky folder, such as /tmp, others cannot rename what is ours.
    const isSafe = level < OWN_LEVELS ? isOurs && !isShared : (isOurs || uid === 0) && (!isShared || isSticky)
    if (!isSafe) return undefined
    if (folder === dirname(folder)) return real
  }
}

function attempt<T>(work: () => T): T | undefined {
  try {
    return work()
  } catch {
    return undefined
  }
}
