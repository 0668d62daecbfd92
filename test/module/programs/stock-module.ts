// The child of a test module: it serves the embedded implementation whose name its folder has.
import '../../../src/values/polyfills.ts'
import { existsSync, rmSync } from 'node:fs'
import { basename } from 'node:path'
import { fromLogosJson, openBridge, toLogosJson } from '../../../src/host/module/bridge.ts'
import { chainOptionsFrom } from '../../../src/local/chain/chain.ts'
import { LocalNetwork } from '../../../src/local/network.ts'
import { systemClock as clock } from '../../../src/values/clock.ts'
import { packagePath } from '../../../src/values/package.ts'

const { chain, delivery, storage } = new LocalNetwork({
  dir: process.env.TEST_STOCK_DIR,
  clock,
  chain: chainOptionsFrom(process.env),
  storage: { dialect: '2.1' },
})
const module = {
  lez_core: () => chain.module(),
  delivery_module: () => delivery.module('stock'),
  storage_module: () => storage.module(),
}[basename(packagePath(''))]()

const bridge = openBridge()
module.events.on(({ name, args }) => bridge.send('event', 0, name, toLogosJson(args)))
bridge.on('call', async (id, method, argsJson) => {
  const result = await module.methods[method](...fromLogosJson(argsJson))
  // While this file exists, the next payment out is made and never answered.
  const stall = process.env.TEST_STOCK_STALL
  if (/^transfer_(private|shielded)$/.test(method) && stall && existsSync(stall)) return rmSync(stall)
  bridge.send('reply', id, toLogosJson({ result }))
})
