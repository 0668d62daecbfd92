import { once } from 'node:events'
import { mkdtemp, rm } from 'node:fs/promises'
import { createServer, type RequestListener } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Readable, Writable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { PIPE_NAME } from '../../features/vault/pipes.ts'

/** Lends `call` a path from which the agent reads `input`. */
export function withInput<T>(input: Readable, call: (path: string) => Promise<T>): Promise<T> {
  return serving((_, response) => pipeline(input, response).catch(() => {}), call).finally(() => input.destroy())
}

/** Lends `call` a path at which the agent writes to `output`. It is answered once the last byte has been passed on. */
export function withOutput<T>(output: Writable, call: (path: string) => Promise<T>): Promise<T> {
  return serving((request, response) => {
    output.once('error', () => request.destroy())
    request.on('end', () => output.write('', () => response.end())).pipe(output, { end: false })
  }, call)
}

async function serving<T>(listener: RequestListener, call: (path: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'agent-'))
  const path = join(folder, PIPE_NAME)
  const server = createServer({ requestTimeout: 0 }, listener)
  // Removed as soon as the agent has come, so that Ctrl-C leaves nothing behind.
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true })
  server.once('connection', remove)
  try {
    await once(server.listen(path), 'listening')
    return await call(path)
  } finally {
    server.close().closeAllConnections()
    await remove()
  }
}
