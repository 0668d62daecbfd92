import { type ChildProcess, spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, lstatSync, mkdirSync, realpathSync, rmSync, statfsSync } from 'node:fs'
import type { Socket } from 'node:net'
import { join, resolve } from 'node:path'
import { AgentError } from '../values/errors.ts'

/** What `statfs` gives as the type of tmpfs and of ramfs. */
const MEMORY_FILE_SYSTEMS = [0x01021994, 0x858458f6]

/** Waits until its input ends, which it does when the process that started it dies, however that happens. */
const REMOVE_AT_EXIT = 'trap "" HUP INT TERM; read -r _; rm -rf -- "$0"'

/**
 * Where the home, which must exist, keeps its files in memory, if this machine has a place for them.
 * It is the same at every start, because a module that outlives the agent still has its files open there.
 */
export function memoryPathOf(home: string): string | undefined {
  const { AGENT_MEMORY_DIR, XDG_RUNTIME_DIR } = process.env
  const root = AGENT_MEMORY_DIR || ['/dev/shm', XDG_RUNTIME_DIR].find(isInMemory)
  if (!root) return undefined
  const digest = createHash('sha256')
    .update(`${process.getuid?.()} ${realpathSync(home)}`)
    .digest('hex')
  return resolve(root, `logos-agent-${digest.slice(0, 16)}`)
}

/** Whether this is the folder in memory of any home, which is as secret as that home. */
export function isMemoryFolder(path: string): boolean {
  return /\/logos-agent-[0-9a-f]{16}$/.test(path)
}

function isInMemory(folder: string | undefined): boolean {
  return folder !== undefined && existsSync(folder) && MEMORY_FILE_SYSTEMS.includes(statfsSync(folder).type)
}

/** A private folder that is not on a disk, for what a home with a passphrase must have in the clear while it runs. */
export class MemoryFolder {
  readonly path: string | undefined
  #remover: ChildProcess | undefined

  constructor(home: string) {
    this.path = memoryPathOf(home)
  }

  /**
   * Makes the folder if it is missing, and returns its path. It can go missing at any time: systemd empties /dev/shm
   * when a user logs out.
   */
  make(): string {
    const path = this.path
    if (!path) {
      const problem = 'A home with a passphrase needs a folder in memory, and /dev/shm is none'
      throw new AgentError('unsupported', `${problem}. Set AGENT_MEMORY_DIR to a folder on a tmpfs or a RAM disk.`)
    }
    mkdirSync(path, { recursive: true, mode: 0o700 })
    // Any user may make a folder in /dev/shm, and could have made this one.
    const found = lstatSync(path)
    if (found.isDirectory() && found.uid === process.getuid?.() && (found.mode & 0o077) === 0) return path
    const advice = 'Remove it, or set AGENT_MEMORY_DIR to a folder of your own on a tmpfs.'
    throw new AgentError('forbidden', `${path} is not a private folder of this user's. ${advice}`)
  }

  /** The path of `name` in the folder, which from now on is removed when this process ends, even by a kill. */
  lend(name: string): string {
    const path = this.make()
    this.#remover ??= removeAtExit(path)
    return join(path, name)
  }

  remove(): void {
    this.#remover?.kill('SIGKILL')
    this.#remover = undefined
    if (this.path && existsSync(this.path)) rmSync(this.make(), { recursive: true, force: true })
  }
}

function removeAtExit(path: string): ChildProcess {
  const remover = spawn('/bin/sh', ['-c', REMOVE_AT_EXIT, path], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    cwd: '/',
    env: { PATH: process.env.PATH },
  })
  // If it cannot start, what a kill leaves is removed at the next start.
  remover.on('error', () => {}).unref()
  const input = remover.stdin as Socket | null
  input?.unref()
  return remover
}
