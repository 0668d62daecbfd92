import { once } from 'node:events'
import { createReadStream, createWriteStream, mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { onTestFinished } from 'vitest'
import { systemClock } from '../../src/base/async/clock.ts'
import { LocalBus } from '../../src/networks/embedded/bus.ts'
import { LocalStorage, type LocalStorageOptions } from '../../src/networks/embedded/storage/local-storage.ts'
import { ModuleStorage } from '../../src/networks/logos/storage/module-storage.ts'
import { tempDir } from './core.ts'

/** The embedded node, and the real adapter on a bus to it. */
export function embeddedStorage(options: Partial<LocalStorageOptions> & { member?: string } = {}) {
  const { clock = systemClock, dir = tempDir() } = options
  const node = new LocalStorage({ ...options, dir, clock })
  onTestFinished(() => node.close())
  const bus = new LocalBus(clock, { storage_module: node.module(options.member) })
  return { node, bus, dir, storage: new ModuleStorage(bus, clock) }
}

/** A stand-in for a standalone node's REST API, on loopback. Set any of its `faults` at any time. */
export async function restStorageNode({ prefix = '/api/storage/v1', ...options } = {}) {
  const { node } = embeddedStorage(options)
  const scratch = tempDir()
  const faults: { upload?: 'cut'; download?: 'cut' | 'short' | 'stall'; onEndlessSearch?(): void } = {}
  const entry = ({ cid, ...manifest }) => ({ cid, manifest })

  async function upload(request, response, url) {
    if (faults.upload === 'cut') return void request.once('data', () => request.destroy())
    const name = /filename="(.*)"/.exec(request.headers['content-disposition'] ?? '')?.[1] ?? 'unnamed'
    const folder = mkdtempSync(join(scratch, 'upload-'))
    await pipeline(request, createWriteStream(join(folder, name)))
    const blockSize = Number(url.searchParams.get('blockSize') ?? 65_536)
    response.end(
      await node.content.put(join(folder, name), blockSize, {}).finally(() => rmSync(folder, { recursive: true })),
    )
  }

  async function stream(response, { cid, datasetSize }) {
    const fault = faults.download
    const content = createReadStream(node.content.pathOf(cid), fault ? { end: Math.floor(datasetSize / 2) } : {})
    if (fault !== 'short') response.setHeader('content-length', datasetSize)
    await pipeline(content, response, { end: !fault || fault === 'short' })
    if (fault === 'cut') response.socket.end()
  }

  async function serve(request, response) {
    const url = new URL(request.url, 'http://127.0.0.1')
    const route = url.pathname.startsWith(`${prefix}/`) ? url.pathname.slice(prefix.length) : ''
    const [, cid, rest] = /^\/data\/([^/]+)(.*)$/.exec(route) ?? []
    const manifest = cid && node.content.find(cid)
    const json = (value) => response.end(JSON.stringify(value))
    if (route === '/space') return json(node.content.space())
    if (route === '/data' && request.method === 'POST') return upload(request, response, url)
    if (route === '/data') return json({ content: node.content.all().map(entry) })
    if (route === '/debug/info') return json(node.faults.debug ?? { table: { nodes: [] } })
    if (cid && !/^z\w{40,}$/.test(cid)) return response.writeHead(400).end('Incorrect Cid')
    if (rest === '/exists') return json({ [cid]: Boolean(manifest) })
    if (manifest && rest === '/network/manifest') return json(entry(manifest))
    if (rest === '/network/manifest' && faults.onEndlessSearch) return faults.onEndlessSearch()
    // A node of 2025 searches for 100 minutes.
    if (rest === '/network/manifest' && prefix === '/api/codex/v1') return
    if (manifest && rest === '/network/stream') return stream(response, manifest)
    if (rest !== '' || request.method !== 'DELETE') return response.writeHead(404).end('Not found')
    node.content.remove(cid)
    response.writeHead(204).end()
  }

  const server = createServer((request, response) =>
    serve(request, response).catch((error) =>
      response.headersSent ? response.destroy() : response.writeHead(500).end(error.message),
    ),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const close = () => new Promise<void>((resolve) => server.close(() => resolve()).closeAllConnections())
  onTestFinished(close)
  return { url: `http://127.0.0.1:${server.address().port}`, node, faults, close }
}
