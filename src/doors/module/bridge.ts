import { createRequire } from 'node:module'
import { Socket } from 'node:net'
import { packagePath } from '../../base/package.ts'

/** The fields of each kind of frame in native/frame.h. */
interface ToShim {
  reply: [replyJson: string]
  event: [name: string, argsJson: string]
  moduleCall: [module: string, method: string, argsJson: string, timeoutMs: string]
  moduleWatch: [module: string]
}

interface FromShim {
  call: [method: string, argsJson: string]
  moduleReply: [replyJson: string]
  moduleEvent: [module: string, name: string, argsJson: string]
  moduleReloaded: [module: string]
}

type Listener = (id: number, ...fields: string[]) => void

interface Addon {
  attach(): number
  encode(kind: string, id: number, ...fields: string[]): Buffer
  decoder(onFrame: (kind: string, id: number, ...fields: string[]) => void): (bytes: Buffer) => void
}

export interface Bridge {
  /** Throws if the frame is over 128 MiB. */
  send<Kind extends keyof ToShim>(kind: Kind, id: number, ...fields: ToShim[Kind]): void
  /** Each kind has one listener. */
  on<Kind extends keyof FromShim>(kind: Kind, listener: (id: number, ...fields: FromShim[Kind]) => void): void
}

/** Joins the shim that started this process. The process ends when the shim goes. */
export function openBridge(): Bridge {
  const addon = createRequire(import.meta.url)(packagePath('agent_bridge.node')) as Addon
  const listeners = new Map<string, Listener>()
  const socket = new Socket({ fd: addon.attach() })
  socket.on(
    'data',
    addon.decoder((kind, id, ...fields) => listeners.get(kind)?.(id, ...fields)),
  )
  socket.on('error', () => {}).on('close', () => process.exit(1))
  return {
    send: (kind, id, ...fields) => void socket.write(addon.encode(kind, id, ...fields)),
    on: (kind, listener) => void listeners.set(kind, listener as unknown as Listener),
  }
}

/** JSON with bytes in Logos's spelling, `{"_bytes": base64url}`. */
export function toLogosJson(value: unknown): string {
  return JSON.stringify(value, function (this: Record<string, unknown>, key, converted) {
    // A Buffer has been through its own `toJSON` by now.
    const original = this[key]
    return original instanceof Uint8Array ? { _bytes: Buffer.from(original).toString('base64url') } : converted
  })
}

export function fromLogosJson(text: string): unknown {
  return JSON.parse(text, (_, value) =>
    typeof value?._bytes === 'string' && Object.keys(value).length === 1
      ? Buffer.from(value._bytes, 'base64url')
      : value,
  )
}
