import { execFileSync } from 'node:child_process'
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { resultOf } from '../../src/base/values/reply.ts'
import { startCore } from '../../src/core/gate/core.ts'
import { addVault } from '../../src/features/vault/vault.ts'
import { operator, tempDir, testCore } from './core.ts'
import { embeddedStorage } from './storage-nodes.ts'

/** A core with only a vault, on the embedded node or on `options.storage`. `offer` plays a share that has arrived. */
export async function testVault(options = {}) {
  const { clock, home, identity, quotaBytes, before } = options
  const embedded = options.embedded ?? embeddedStorage({ ...(clock && { clock }), quotaBytes })
  const core = testCore({ ...(clock && { clock }), home, identity })
  const sent = []
  let offer: (from: string, ticket: object) => void
  const channel = {
    send: (_to, _kind, body) => sent.push(body),
    handle(_kind, schema, handler) {
      offer = (address, body) => handler({ from: { address }, body: schema.parse(body) })
    },
  }
  addVault(core, { storage: options.storage ?? embedded.storage, channel })
  const notices = []
  core.notices.on((notice) => notices.push(notice))
  before?.(core)
  await startCore(core)
  const folder = join(core.home, 'files')
  mkdirSync(folder, { recursive: true })
  const reply = (skill, params = {}, caller = operator, callOptions = {}) =>
    core.gate.call(caller, skill, params, callOptions)
  const call = async (...args) => resultOf(await reply(...args))
  return {
    ...embedded,
    core,
    folder,
    reply,
    call,
    notices,
    sent,
    offer,
    put: async (data, label) => (await call('storage.upload', { data, label })).address,
    text: async (address) => (await call('storage.download', { address })).data,
    keptPath: (address) => join(core.home, 'vault', `${address}.age`),
    async crashAndRestart(whileDown = () => {}) {
      core.store.abandon()
      await core.background.stop()
      whileDown()
      return testVault({ clock, embedded, home: core.home, identity: core.identity })
    },
  }
}

/** Changes the last byte, in a new file: the kept copy and the node's may be links to the same one. */
export function flipLastByte(path) {
  const content = readFileSync(path)
  content[content.length - 1] ^= 1
  rmSync(path)
  writeFileSync(path, content)
}

export const hasAgeTool = (() => {
  try {
    return Boolean(execFileSync('age', ['--version']))
  } catch {
    console.warn('The age tool is not installed, so the tests that run it are skipped.')
    return false
  }
})()

/** Decrypts with the stock `age` tool. */
export function ageToolDecrypt(secretKeys, path) {
  const keyFile = join(tempDir(), 'key')
  writeFileSync(keyFile, secretKeys)
  return execFileSync('age', ['--decrypt', '-i', keyFile, path], { stdio: 'pipe', maxBuffer: 2 ** 26 })
}
