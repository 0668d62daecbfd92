import { execFile } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { promisify } from 'node:util'
import { expect, it } from 'vitest'
import { tempDir } from '../../support/core.ts'
import { listen } from '../../support/evm/official-x402.ts'

const BUILT = new URL('../../../dist/js/', import.meta.url)
/** Words of viem, of the rail and of x402. */
const EVM_CODE = /viem@|eth_sendRawTransaction|x402Version/

/** Starts the built agent without EVM and then with it, and prints the files that were loaded after each. */
const PROGRAM = `
  import { Session } from 'node:inspector'
  const [library, dir, evmRpc] = process.argv.slice(1)
  const loaded = []
  const session = new Session()
  session.connect()
  session.on('Debugger.scriptParsed', ({ params }) => params.url.startsWith('file:') && loaded.push(params.url))
  session.post('Debugger.enable')
  const { createAgent } = await import(library)
  for (const connection of [{}, { evmRpc }]) {
    const agent = await createAgent({ home: dir + '/home', connection: { localDir: dir + '/network', ...connection } })
    for (const skill of ['meta.status', 'meta.skills', 'wallet.history']) await agent.call(skill)
    await agent.stop()
    console.log(JSON.stringify(loaded))
  }`

it('loads no EVM code unless the agent is given an EVM node', async () => {
  const node = await listen((_, response) => response.destroy())
  const args = ['--input-type=module', '-e', PROGRAM, new URL('index.js', BUILT).href, tempDir(), node.url]
  const { stdout } = await promisify(execFile)(process.execPath, args)
  const isEvm = (url: string) => url.startsWith(BUILT.href) && EVM_CODE.test(readFileSync(new URL(url), 'utf8'))
  const [without, withIt] = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).filter(isEvm))
  expect(without).toEqual([])
  expect(withIt).not.toEqual([])
})

it('is built with no address of a public facilitator', () => {
  const names = readdirSync(BUILT).filter((name) => /\.c?js$/.test(name))
  expect(names.filter((name) => readFileSync(new URL(name, BUILT), 'utf8').includes('x402.org'))).toEqual([])
})
