// The child of a test module: it serves the embedded implementation whose name its folder has.
import '../../../../src/base/async/polyfills.ts'
import { once } from 'node:events'
import { existsSync, mkdirSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { homedir } from 'node:os'
import { basename, join } from 'node:path'
import { systemClock as clock } from '../../../../src/base/async/clock.ts'
import { packagePath } from '../../../../src/base/package.ts'
import { fromLogosJson, openBridge, toLogosJson } from '../../../../src/doors/module/bridge.ts'
import { chainOptionsFrom } from '../../../../src/networks/embedded/chain/chain.ts'
import { LocalNetwork } from '../../../../src/networks/embedded/network.ts'

const { chain, delivery, storage } = new LocalNetwork({
  dir: process.env.TEST_STOCK_DIR,
  clock,
  chain: chainOptionsFrom(process.env),
  storage: { version: '2.1' },
})

/** The real one keeps its node under HOME, and two nodes cannot share that folder. */
function storageModule() {
  const { methods, events } = storage.module()
  const folder = join(homedir(), '.logos_storage/data')
  let locked: Promise<unknown>
  async function start() {
    mkdirSync(folder, { recursive: true })
    locked ??= once(createServer().listen(`\0${folder}`), 'listening')
    return locked.then(methods.start, () => false)
  }
  return { methods: { ...methods, start }, events }
}

const module = {
  lez_core: () => chain.module(),
  delivery_module: () => delivery.module('stock'),
  storage_module: storageModule,
}[basename(packagePath(''))]()

const bridge = openBridge()
module.events.on(({ name, args }) => {
  // As `delivery_module` 0.2 does.
  if (name === 'messageReceived' && process.env.TEST_STOCK_LOGS_PAYLOADS)
    console.error(`event_callback message: ${JSON.stringify({ payload: [...args[2]] })}`)
  bridge.send('event', 0, name, toLogosJson(args))
})
bridge.on('call', async (id, method, argsJson) => {
  const result = await module.methods[method](...fromLogosJson(argsJson))
  // While this file exists, the next payment out is made and never answered.
  const stall = process.env.TEST_STOCK_STALL
  if (/^transfer_(private|shielded)$/.test(method) && stall && existsSync(stall)) return rmSync(stall)
  bridge.send('reply', id, toLogosJson({ result }))
})
