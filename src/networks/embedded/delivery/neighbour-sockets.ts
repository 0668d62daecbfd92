import { once } from 'node:events'
import { createServer, type Socket } from 'node:net'
import { dirname } from 'node:path'
import { socketAddress } from '../../../base/socket-address.ts'
import { messageOf } from '../../../base/values/errors.ts'
import { MAX_MESSAGE_BYTES } from '../../logos/messaging/topics.ts'
import { neighbourConnections } from './neighbour-connections.ts'

const LENGTH_BYTES = 4
/** After so much from one neighbour, the others have their turn. */
const TURN_BYTES = 256 * 1024

/**
 * Carries messages between the relays of one machine over Unix sockets in their private folder, each after its length.
 * What is secret in a message is encrypted already.
 */
export class NeighbourSockets {
  readonly #server = createServer((socket) => this.#read(socket))
  readonly #received: (message: Buffer) => void
  readonly #inbound = new Set<Socket>()

  constructor(received: (message: Buffer) => void) {
    this.#received = received
  }

  async listen(file: string): Promise<void> {
    const { path, release } = socketAddress(file)
    try {
      await once(this.#server.listen(path), 'listening')
    } catch (error) {
      release()
      throw new Error(`${dirname(file)} cannot hold a Unix socket (${messageOf(error)}). Choose another --local-dir.`)
    }
    // Closing removes the socket by its address.
    this.#server.on('error', () => {}).once('close', release)
    neighbourConnections.join(this)
  }

  async send(files: Iterable<string>, message: Uint8Array): Promise<void> {
    const bytes = withLength(message)
    await Promise.all([...files].map((file) => neighbourConnections.write(file, bytes)))
  }

  async close(): Promise<void> {
    this.#server.close()
    for (const socket of this.#inbound) socket.destroy()
    await neighbourConnections.leave(this)
  }

  #read(socket: Socket): void {
    const split = messageSplitter()
    let bytesInTurn = 0
    this.#inbound.add(socket)
    socket.on('error', () => {}).on('close', () => this.#inbound.delete(socket))
    socket.on('data', (bytes: Buffer) => {
      const messages = split(bytes)
      if (!messages) socket.destroy()
      for (const message of messages ?? []) this.#received(message)
      bytesInTurn += bytes.length
      if (bytesInTurn < TURN_BYTES) return
      bytesInTurn = 0
      socket.pause()
      setImmediate(() => socket.resume())
    })
  }
}

export function withLength(message: Uint8Array): Buffer {
  const bytes = Buffer.allocUnsafe(LENGTH_BYTES + message.length)
  bytes.writeUInt32BE(message.length)
  bytes.set(message, LENGTH_BYTES)
  return bytes
}

/** Takes a stream piece by piece, and gives the messages that each completes, or `undefined` for one over the limit. */
export function messageSplitter(): (piece: Buffer) => Buffer[] | undefined {
  let rest: Buffer = Buffer.alloc(0)
  return (piece) => {
    rest = rest.length === 0 ? piece : Buffer.concat([rest, piece])
    const messages: Buffer[] = []
    while (rest.length >= LENGTH_BYTES) {
      const length = rest.readUInt32BE()
      if (length > MAX_MESSAGE_BYTES) return undefined
      if (rest.length < LENGTH_BYTES + length) break
      messages.push(rest.subarray(LENGTH_BYTES, LENGTH_BYTES + length))
      rest = rest.subarray(LENGTH_BYTES + length)
    }
    return messages
  }
}
