// The built package on other releases of Node. OTHER_NODES names their programs, joined by colons.
import { execFile } from 'node:child_process'
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { expect, it, onTestFinished } from 'vitest'
import { packagePath } from '../src/base/package.ts'
import { testMachine } from './support/processes.ts'

const SQLITE = 'better-sqlite3-multiple-ciphers'
const nodes = (process.env.OTHER_NODES ?? '').split(delimiter).filter(Boolean)
const run = promisify(execFile)

/** A copy of the package whose SQLite fits that Node. It is inside the checkout, so that it finds the other libraries. */
async function installFor(node: string) {
  mkdirSync(packagePath('build'), { recursive: true })
  const cwd = mkdtempSync(packagePath('build/other-node-'))
  onTestFinished(() => rmSync(cwd, { recursive: true }))
  for (const path of ['package.json', 'dist/js']) cpSync(packagePath(path), join(cwd, path), { recursive: true })
  await run(node, ['-e', `new (require('${SQLITE}'))(':memory:')`], { cwd }).catch(() => compileSqlite(node, cwd))
  return join(cwd, 'dist/js/agent.js')
}

async function compileSqlite(node: string, folder: string) {
  const [source, cwd] = [packagePath(`node_modules/${SQLITE}`), join(folder, 'node_modules', SQLITE)]
  cpSync(source, cwd, { recursive: true, filter: (path) => path !== join(source, 'build') })
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('npm_'))),
    PATH: `${dirname(node)}${delimiter}${process.env.PATH}`,
    npm_config_nodedir: join(dirname(node), '..'),
    // With optimisation it takes minutes.
    CFLAGS: '-O0',
    CXXFLAGS: '-O0',
  }
  await run('npm', ['run', 'install'], { cwd, env })
}

if (nodes.length === 0) it.skip('an agent starts and pays on other releases of Node (needs OTHER_NODES)', () => {})

it.for(nodes)('an agent starts, pairs, stores and pays on %s', { timeout: 600_000 }, async (node) => {
  const [program, { dir, env }] = [await installFor(node), testMachine()]
  async function agent(home, ...args) {
    const { stdout } = await run(node, [program, ...args, '--home', join(dir, home), '--json'], { env })
    return JSON.parse(stdout)
  }
  onTestFinished(async () => void (await Promise.all([agent('buyer', 'down'), agent('shop', 'down')])))
  const [buyer, shop] = await Promise.all([
    agent('buyer', 'up', '--detach', '--fund', '100', '--per-tx-limit', '50', '--passphrase', 'open sesame'),
    agent('shop', 'up', '--detach', '--offer', 'agent.echo=5'),
  ])
  expect([buyer.healthy, shop.healthy]).toEqual([true, true])
  expect(realpathSync(`/proc/${buyer.pid}/exe`)).toBe(realpathSync(node))

  const call = async (home, skill, params = {}) => (await agent(home, 'call', skill, JSON.stringify(params))).result
  await agent('owner', 'owner', 'pair', buyer.pairing.code)
  const { address } = await call('buyer', 'storage.upload', { label: 'note', data: 'hello' })
  expect(await call('buyer', 'storage.download', { address })).toMatchObject({ data: 'hello' })
  expect(await call('buyer', 'wallet.send', { recipient: shop.address, amount: 10 })).toMatchObject({
    status: 'executed',
  })
  const task = { agent_address: shop.address, skill: 'agent.echo', params: { text: 'hi' } }
  expect(await call('buyer', 'agent.task', task)).toMatchObject({ state: 'completed', paid: '5' })
  await expect.poll(() => call('shop', 'wallet.balance'), { interval: 250 }).toMatchObject({ balance: '15' })
})
