import { join } from 'node:path'
import type { Json } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'

// The control socket carries lines of text. The client's first line is the content of `control.token`, which proves
// that it can read the home's files: a sandboxed skill can reach the socket, but not the token. JSON follows.

export type ControlRequest = { id: number; method: string; params: Json } | { id: number; cancel: true }
export type ControlResponse = { id: number; event: Json } | { id: number; reply: Reply }

const SOCKET_FILE = 'agent.sock'

export function socketFile(home: string): string {
  return join(home, SOCKET_FILE)
}

/** Says which process serves the socket, for when it does not answer. */
export function processFile(home: string): string {
  return join(home, 'agent.pid')
}
