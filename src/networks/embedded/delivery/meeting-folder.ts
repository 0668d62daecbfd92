import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, rmdirSync, rmSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { hasCode } from '../../../base/values/errors.ts'

/** A relay on this machine. */
export type Neighbour = { port: number; peerId: string; socket: string }

const RELAYS = 'relays'
const SOCKETS = 'sockets'

/**
 * The folder where the relays of one machine meet. Each has an empty file in `relays`, and one in the folder of
 * each topic that it listens on. Only names are read, and they sort by age. So nothing that is read is ever half written.
 * Each relay may also have a socket in `sockets`, under a shorter name.
 */
export class MeetingFolder {
  /** Where this relay's own socket belongs. */
  readonly socket: string
  readonly #dir: string
  readonly #self: string

  constructor(dir: string, port: number, peerId: string) {
    this.#dir = dir
    this.#self = [Date.now(), process.pid, port, peerId].join('_')
    this.socket = join(dir, SOCKETS, socketName(process.pid, port))
    // An empty file keeps a relay that leaves from removing the folder before the socket is in it.
    this.#add(SOCKETS)
    rmSync(this.socket, { force: true })
    this.#add(RELAYS)
  }

  /** The other relays, oldest first. */
  others(): Neighbour[] {
    return this.#living(RELAYS)
  }

  has(peerId: string): boolean {
    return this.#names(RELAYS).some((name) => name.endsWith(`_${peerId}`))
  }

  listeners(topic: string): Neighbour[] {
    return this.#living(folderOf(topic))
  }

  listen(topic: string): void {
    this.#add(folderOf(topic))
  }

  ignore(topic: string): void {
    this.#remove(folderOf(topic), this.#self)
  }

  leave(): void {
    this.#remove(RELAYS, this.#self)
    this.#remove(SOCKETS, basename(this.socket))
    this.#remove(SOCKETS, this.#self)
  }

  #living(folder: string): Neighbour[] {
    return this.#names(folder)
      .sort()
      .flatMap((name) => {
        const [, pid, port, peerId] = /^\d+_(\d+)_(\d+)_(\w+)$/.exec(name) ?? []
        if (peerId === undefined || name === this.#self) return []
        const socket = socketName(Number(pid), Number(port))
        if (isRunning(Number(pid))) return [{ port: Number(port), peerId, socket: join(this.#dir, SOCKETS, socket) }]
        this.#remove(SOCKETS, socket)
        for (const other of this.#names('.')) this.#remove(other, name)
        return []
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

function socketName(pid: number, port: number): string {
  return `${pid}_${port}`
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
