import { randomBytes, timingSafeEqual } from 'node:crypto'
import { once } from 'node:events'
import { chmod, rm, writeFile } from 'node:fs/promises'
import { createServer, type Socket } from 'node:net'
import { createInterface } from 'node:readline'
import * as z from 'zod'
import { socketAddress } from '../../base/socket-address.ts'
import { homeFiles } from '../../base/store/home.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { replyOf } from '../../base/values/reply.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import { KnownProcess } from './known-process.ts'
import { type ControlRequest, type ControlResponse, processFile, socketFile } from './protocol.ts'

const requestSchema: z.ZodType<ControlRequest> = z.union([
  z.object({ id: z.number(), method: z.string(), params: jsonSchema.default(null) }),
  z.object({ id: z.number(), cancel: z.literal(true) }),
])

export interface RequestContext {
  /** Aborts when the client cancels or goes away. */
  signal: AbortSignal
  emit(event: Json): void
}

export type ControlMethods = Record<string, (params: Json, context: RequestContext) => Json | Promise<Json>>

export interface ControlServer {
  /** Frees the socket's name. Call it while the home is still held, or it could remove a successor's socket. */
  stopListening(): void
  /** Also ends the connections. */
  close(): Promise<void>
}

/** Serves the home's control socket. The caller must hold the home, so any socket file there is a stale one. */
export async function serveControl(home: string, methods: ControlMethods): Promise<ControlServer> {
  const token = Buffer.from(`${randomBytes(32).toString('hex')}\n`)
  await rm(socketFile(home), { force: true })
  await writeFile(homeFiles(home).token, token, { mode: 0o600 })
  await KnownProcess.record(processFile(home))

  const sockets = new Set<Socket>()
  const server = createServer((socket) => {
    sockets.add(socket)
    socket.on('close', () => sockets.delete(socket)).on('error', () => socket.destroy())
    const authenticate = (): void => {
      const given = socket.read(token.length) as Buffer | null
      if (given === null) return
      socket.off('readable', authenticate)
      if (given.length === token.length && timingSafeEqual(given, token))
        converse(socket, { ping: () => null, ...methods })
      else socket.destroy()
    }
    socket.on('readable', authenticate)
  })
  const address = socketAddress(socketFile(home))
  await once(server.listen(address.path), 'listening')
  await chmod(socketFile(home), 0o600)
  const closed = once(server, 'close').finally(address.release)

  const stopListening = (): void => {
    if (server.listening) server.close()
  }
  return {
    stopListening,
    async close() {
      stopListening()
      // The home may have a successor by now.
      if (KnownProcess.recordedIn(processFile(home))?.pid === process.pid) await rm(processFile(home), { force: true })
      for (const socket of sockets) socket.destroy()
      await closed
    },
  }
}

function converse(socket: Socket, methods: ControlMethods): void {
  const running = new Map<number, AbortController>()
  const cancel = (id: number): void => running.get(id)?.abort(new AgentError('canceled', 'The caller gave up.'))
  const send = (response: ControlResponse): void => {
    // Answers that are ready together leave in one write.
    if (socket.writableCorked === 0) {
      socket.cork()
      process.nextTick(() => socket.uncork())
    }
    socket.write(`${JSON.stringify(response)}\n`)
  }
  const answer = async (line: string): Promise<void> => {
    const request = requestSchema.parse(JSON.parse(line))
    const { id } = request
    if ('cancel' in request) return cancel(id)
    const controller = new AbortController()
    running.set(id, controller)
    const reply = await replyOf(() => {
      const method = Object.hasOwn(methods, request.method) ? methods[request.method] : undefined
      if (!method)
        throw new AgentError('unsupported', `The process in this home cannot "${request.method}". Check --home.`)
      return method(request.params, { signal: controller.signal, emit: (event) => send({ id, event }) })
    })
    running.delete(id)
    send({ id, reply })
  }
  socket.on('close', () => [...running.keys()].forEach(cancel))
  createInterface({ input: socket })
    .on('line', (line) => answer(line).catch(() => socket.destroy()))
    .on('error', () => socket.destroy())
}
