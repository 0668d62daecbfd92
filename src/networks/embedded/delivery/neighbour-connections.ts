import { once } from 'node:events'
import { connect, type Socket } from 'node:net'
import { socketAddress } from '../../../base/socket-address.ts'
import { hasCode } from '../../../base/values/errors.ts'

/** A neighbour with this much unread is stuck, and loses what follows. */
const MAX_UNREAD_BYTES = 64 * 1024 * 1024
const MAX_UNREAD_MESSAGES = 16_384
const CLOSE_WAIT_MS = 1000
/** The neighbour has gone, or has long accepted no connection. */
const NOT_LISTENING = ['ENOENT', 'ECONNREFUSED', 'ECONNRESET', 'EAGAIN']

type Connection = { socket: Socket; unreadMessages: number }

/** The connections to neighbours' sockets, by path. Each is made at its first use. */
class NeighbourConnections {
  readonly #connections = new Map<string, Promise<Connection | undefined>>()
  readonly #users = new Set<object>()

  join(user: object): void {
    this.#users.add(user)
  }

  /** A socket at which nobody listens is passed over. What is written to one socket stays in order. */
  async write(file: string, bytes: Buffer): Promise<void> {
    const connecting = this.#connections.get(file) ?? this.#connect(file)
    this.#connections.set(file, connecting)
    const connection = await connecting
    if (!connection?.socket.writable) return
    if (connection.socket.writableLength >= MAX_UNREAD_BYTES || connection.unreadMessages >= MAX_UNREAD_MESSAGES) return
    connection.unreadMessages++
    connection.socket.write(bytes, () => connection.unreadMessages--)
  }

  /** The last to leave closes the connections. What was written goes out first, unless its neighbour does not read. */
  async leave(user: object): Promise<void> {
    if (!this.#users.delete(user) || this.#users.size > 0) return
    const closing = [...this.#connections.values()].map((connecting) => connecting.then(flushAndClose))
    this.#connections.clear()
    await Promise.allSettled(closing)
  }

  #connect(file: string): Promise<Connection | undefined> {
    const { path, release } = socketAddress(file)
    const socket = connect(path)
      .on('error', () => {})
      .on('close', () => this.#connections.get(file) === connecting && this.#connections.delete(file))
    const connecting: Promise<Connection | undefined> = once(socket, 'connect')
      .finally(release)
      .then(
        () => ({ socket: socket.resume(), unreadMessages: 0 }),
        (error: unknown) => (hasCode(error, ...NOT_LISTENING) ? undefined : Promise.reject(error)),
      )
    return connecting
  }
}

async function flushAndClose(connection: Connection | undefined): Promise<void> {
  if (!connection || connection.socket.destroyed) return
  const { socket } = connection
  const giveUp = setTimeout(() => socket.destroy(), CLOSE_WAIT_MS)
  await new Promise((resolve) => socket.once('close', resolve).destroySoon())
  clearTimeout(giveUp)
}

/** All relays of a process share them, or its descriptors would grow as the square of their number. */
export const neighbourConnections = new NeighbourConnections()
