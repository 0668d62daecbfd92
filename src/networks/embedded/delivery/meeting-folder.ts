import { createHash, randomBytes } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, rmdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { hasCode } from '../../../base/values/errors.ts'

/**
 * The folder where the relays of one machine meet. Each has a socket there, and an empty file of the same name in the
 * folder of each topic that it listens on. Only names are read, so nothing that is read is ever half written.
 */
export class MeetingFolder {
  /** Where this relay's own socket belongs. */
  readonly socket: string
  readonly #dir: string
  readonly #self = `${process.pid}_${randomBytes(4).toString('hex')}`

  constructor(dir: string) {
    this.#dir = dir
    this.socket = join(dir, this.#self)
  }

  /** Makes the folder, and removes what killed relays have left in it. */
  prepare(): void {
    mkdirSync(this.#dir, { recursive: true, mode: 0o700 })
    this.#living('.')
  }

  /** The sockets of the other relays that listen on the topic. */
  listeners(topic: string): string[] {
    return this.#living(folderOf(topic)).map((name) => join(this.#dir, name))
  }

  listen(topic: string): void {
    this.#add(folderOf(topic))
  }

  ignore(topic: string): void {
    this.#remove(folderOf(topic), this.#self)
  }

  #living(folder: string): string[] {
    return this.#names(folder).filter((name) => {
      const [, pid] = /^(\d+)_[0-9a-f]{8}$/.exec(name) ?? []
      if (pid === undefined || name === this.#self) return false
      if (isRunning(Number(pid))) return true
      for (const other of this.#names('.')) this.#remove(other, name)
      rmSync(join(this.#dir, name), { force: true })
      return false
    })
  }

  #names(folder: string): string[] {
    const path = join(this.#dir, folder)
    try {
      // Most topics have no folder, and asking is far cheaper than an exception.
      return existsSync(path) ? readdirSync(path) : []
    } catch (error) {
      if (hasCode(error, 'ENOENT', 'ENOTDIR')) return []
      throw error
    }
  }

  #add(folder: string): void {
    try {
      mkdirSync(join(this.#dir, folder), { recursive: true, mode: 0o700 })
      writeFileSync(join(this.#dir, folder, this.#self), '')
    } catch (error) {
      // The last listener to leave removed the folder just then.
      if (hasCode(error, 'ENOENT') && existsSync(this.#dir)) this.#add(folder)
      else throw error
    }
  }

  #remove(folder: string, name: string): void {
    try {
      rmSync(join(this.#dir, folder, name), { force: true })
      rmdirSync(join(this.#dir, folder))
    } catch (error) {
      if (!hasCode(error, 'ENOENT', 'ENOTEMPTY', 'ENOTDIR')) throw error
    }
  }
}

function folderOf(topic: string): string {
  return createHash('sha256').update(topic).digest('hex').slice(0, 32)
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return hasCode(error, 'EPERM')
  }
}
