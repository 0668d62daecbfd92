// Takes away the parts of Node that differ from run to run: randomness, and the order in which other threads answer.
import crypto from 'node:crypto'
import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import type { Random } from './random.ts'
import type { Timeline } from './timeline.ts'

export interface Platform {
  timeline: Timeline
  entropy: Random
  /** Runs a file operation in its turn, unless the process that owns one of the paths has been killed by then. */
  onDisk(name: string, paths: unknown[], operation: () => void): void
  encrypted(encryption: { key: Buffer; nonce: Buffer; plaintext: Uint8Array; tag: Buffer }): void
}

let current: Platform
const descriptors = new Set<number>()

export function usePlatform(platform: Platform) {
  for (const descriptor of descriptors) fs.closeSync(descriptor)
  descriptors.clear()
  current = platform
}

function inTurn<Result>(name: string, paths: unknown[], operation: () => Result): Promise<Result> {
  return new Promise((resolve, reject) =>
    current.onDisk(name, paths, () => {
      try {
        resolve(operation())
      } catch (error) {
        reject(error)
      }
    }),
  )
}

function openHandle(path, flags, mode) {
  const descriptor = fs.openSync(path, flags, mode)
  descriptors.add(descriptor)
  const operations = {
    stat: () => fs.fstatSync(descriptor),
    read: (buffer, offset, length) => ({ bytesRead: fs.readSync(descriptor, buffer, offset, length, null) }),
    writev: (buffers) => ({ bytesWritten: fs.writevSync(descriptor, buffers) }),
    sync: () => {},
    close: () => descriptors.delete(descriptor) && fs.closeSync(descriptor),
  }
  return Object.fromEntries(
    Object.entries(operations).map(([name, run]) => [name, (...args) => inTurn(name, [path], () => run(...args))]),
  )
}

for (const name of Object.keys(fs.promises).filter((name) => `${name}Sync` in fs)) {
  const run = name === 'open' ? openHandle : fs[`${name}Sync`]
  fs.promises[name] = (...args) => inTurn(name, args, () => run(...args))
}
Object.defineProperty(process, 'pid', { value: 1 })
const watcher = { on: () => watcher, close() {} }
fs.watch = () => watcher

const { subtle } = globalThis.crypto
for (const name of ['importKey', 'deriveBits', 'digest', 'sign', 'verify']) {
  const run = subtle[name].bind(subtle)
  subtle[name] = (...args) =>
    new Promise((resolve, reject) => current.timeline.after(0, () => run(...args).then(resolve, reject), true))
}

globalThis.crypto.getRandomValues = (view) => current.entropy.fill(view)
crypto.randomBytes = (size) => current.entropy.fill(Buffer.alloc(size))
crypto.randomUUID = () =>
  crypto
    .randomBytes(15)
    .toString('hex')
    .replace(/(.{8})(.{4})(.{3})(.{3})/, '$1-$2-4$3-8$4-')

const { createCipheriv } = crypto
crypto.createCipheriv = (algorithm, key, nonce, options) => {
  const cipher = createCipheriv(algorithm, key, nonce, options)
  if (!algorithm.endsWith('gcm')) return cipher
  const { update, getAuthTag } = cipher
  let plaintext: Uint8Array
  cipher.update = (bytes) => {
    plaintext = Buffer.from(bytes)
    return update.call(cipher, bytes)
  }
  cipher.getAuthTag = () => {
    const tag = getAuthTag.call(cipher)
    current.encrypted({ key: Buffer.from(key), nonce: Buffer.from(nonce), plaintext, tag })
    return tag
  }
  return cipher
}

// OpenSSL takes ten times as long to read a key as PKCS #8. The byte that is read here ends the curve's identifier.
const { createPrivateKey } = crypto
crypto.createPrivateKey = (given) => {
  const crv = given.format === 'der' && given.key.length === 48 && { 110: 'X25519', 112: 'Ed25519' }[given.key[11]]
  if (!crv) return createPrivateKey(given)
  return createPrivateKey({ format: 'jwk', key: { kty: 'OKP', crv, x: '', d: given.key.toString('base64url', 16) } })
}

// Each start loads the same few keys again.
remember('createPrivateKey', ({ format, key }) => format === 'der' && key.toString('hex'))
remember('createPublicKey', ({ key }) => key?.x && key.crv + key.x)

function isSigningKey({ type, asymmetricKeyType }) {
  return type === 'private' && asymmetricKeyType === 'ed25519'
}

function remember(name: string, nameOf: (given) => string | undefined) {
  const load = crypto[name]
  const loaded = new Map()
  crypto[name] = (given) => {
    const id = nameOf(given)
    if (!id) return load(given)
    // The signer of cards takes a turn less with a key that it has seen, so forgetting one would change later traces.
    if (loaded.size > 1000) for (const [old, key] of loaded) if (!isSigningKey(key)) loaded.delete(old)
    if (!loaded.has(id)) loaded.set(id, load(given))
    return loaded.get(id)
  }
}

syncBuiltinESMExports()
