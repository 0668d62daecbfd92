import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { cpSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { build } from 'esbuild'
import type { TestProject } from 'vitest/node'
import { writeBundles } from '../../lgx/bundle.ts'
import { bundleOptions } from '../../scripts/bundle-options.mjs'
import { packagePath } from '../../src/base/package.ts'
import { installBundle } from '../../src/doors/cli/logoscore/install.ts'

/** What all tests of a run share: our bundle, folders of modules, and a name server. */
export default async function setUp(project: TestProject) {
  const { parts } = project.getProvidedContext()
  const base = mkdtempSync(join(tmpdir(), 'la-real-'))
  const folders = {
    /** Holds `agent.lgx`. */
    bundles: join(base, 'bundles'),
    /** The stock modules alone. */
    stockModules: join(base, 'stock'),
    /** The stock modules and ours, installed from the bundle. */
    modules: join(base, 'installed/modules'),
    /** Our plugin with programs/bus-relay.ts in the agent's place. */
    relayModules: join(base, 'relay/modules'),
  }
  project.provide('folders', folders)
  // The messaging adapter's own tests of the real module look for it there.
  process.env.DELIVERY_MODULES_DIR = folders.stockModules

  await writeBundles({ out: folders.bundles, level: 0 })
  const bundle = join(folders.bundles, 'agent.lgx')
  const { path: installed } = await installBundle(bundle, { base: join(base, 'installed') })
  for (const folder of [folders.stockModules, folders.modules]) {
    cpSync(parts.LEZ_CORE_DIR, join(folder, 'lez_core'), { recursive: true, dereference: true })
    cpSync(parts.DELIVERY_MODULE_DIR, join(folder, 'delivery_module'), { recursive: true, dereference: true })
  }

  const relay = join(folders.relayModules, 'agent')
  cpSync(installed, relay, { recursive: true })
  const entryPoints = { module: packagePath('test/real/programs/bus-relay.ts') }
  await build({ ...bundleOptions, entryPoints, outdir: join(relay, 'dist/js') })

  const nameServer = await serveNames()
  return () => {
    nameServer.close()
    rmSync(base, { recursive: true })
  }
}

/**
 * A delivery node that has lost its peers dials again only while it can look up a name. This answers the one question
 * of each query with 127.0.0.1.
 */
async function serveNames() {
  const HEADER_BYTES = 12
  const oneQuestionOneAnswer = Buffer.from('81800001000100000000', 'hex')
  const loopbackRecord = Buffer.from('c00c000100010000003c00047f000001', 'hex')
  const socket = createSocket('udp4', (query, { port, address }) => {
    // The name ends in a zero, and its type and class follow.
    const question = query.subarray(HEADER_BYTES, query.indexOf(0, HEADER_BYTES) + 5)
    socket.send([query.subarray(0, 2), oneQuestionOneAnswer, question, loopbackRecord], port, address)
  })
  await once(socket.bind(53, '127.0.0.1'), 'listening')
  return socket
}
