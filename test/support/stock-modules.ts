import { once } from 'node:events'
import { cpSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { build } from 'esbuild'
import { onTestFinished } from 'vitest'
import { bundleOptions } from '../../scripts/bundle-options.mjs'
import { systemClock } from '../../src/base/async/clock.ts'
import { packagePath } from '../../src/base/package.ts'
import { LocalChain } from '../../src/networks/embedded/chain/chain.ts'
import { PRIVATE_NODE } from '../../src/networks/logos/messaging/delivery.ts'
import { stageRuntime } from './module-host.ts'

export const STOCK_MODULES = ['lez_core', 'storage_module', 'delivery_module']

/** Test modules under the three stock names, each of which serves its embedded implementation. */
export async function installStockModules(modulesDir: string) {
  const outdir = join(modulesDir, '../stock-js')
  await build({
    ...bundleOptions,
    entryPoints: { module: packagePath('test/doors/module/programs/stock-module.ts') },
    outdir,
  })
  for (const name of STOCK_MODULES) {
    const main = `${name}_plugin.so`
    const folder = stageRuntime(join(modulesDir, name), [main])
    cpSync(outdir, join(folder, 'dist/js'), { recursive: true })
    writeFileSync(join(folder, 'manifest.json'), JSON.stringify({ name, version: '0.0.0', type: 'core', main }))
  }
}

/** The simulated chain in `dir`, its sequencer on loopback, and the variables that point a logos agent at them. */
export async function stockNetwork(dir: string) {
  const chain = new LocalChain({ dir, clock: systemClock, release: '0.4' })
  const server = createServer(async (request, response) => response.end(await chain.sequencer(await text(request))))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    server.close().closeAllConnections()
    chain.close()
  })
  const env = {
    TEST_STOCK_DIR: dir,
    AGENT_LOCAL_LEZ_DIALECT: '0.4',
    AGENT_SEQUENCER: `http://127.0.0.1:${server.address().port}`,
    AGENT_MESSAGING_CONFIG: JSON.stringify(PRIVATE_NODE),
  }
  return { chain, env }
}
