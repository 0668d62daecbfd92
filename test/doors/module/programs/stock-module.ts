// The child of a test module: it serves the embedded implementation whose name its folder has.
import '../../../../src/base/async/polyfills.ts'
import { existsSync, rmSync } from 'node:fs'
import { basename } from 'node:path'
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
