import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { numberToHex } from 'viem'
import { afterAll, beforeAll, onTestFinished } from 'vitest'
import { httpRpc } from '../../../src/networks/evm/rpc.ts'
import { ETHER, FAUCET, GWEI, toolsFor } from './chain-tools.ts'

export const CONTRACTS = JSON.parse(readFileSync(new URL('contracts.json', import.meta.url), 'utf8'))
const PLATFORM = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`

/** A chain on loopback, with the contracts of Fixtures.sol. It makes a block for each transaction. */
export async function startAnvil(...flags: string[]) {
  const program = createRequire(import.meta.url).resolve(`@foundry-rs/anvil-${PLATFORM}/bin/anvil`)
  const child = spawn(program, ['--host', '127.0.0.1', '--port', '0', '--accounts', '1', ...flags], {
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  let said = ''
  while (!/Listening on \S+\n/.test(said)) said += (await once(child.stdout, 'data'))[0]
  child.stdout.resume()
  const url = `http://${/Listening on (\S+)/.exec(said)[1]}`
  const direct = httpRpc(url)
  let mines = true
  /** anvil answers before it has made the block. */
  async function rpc(method, params) {
    const result = await direct(method, params)
    if (method === 'evm_setAutomine') [mines] = params
    for (let tries = 0; method === 'eth_sendRawTransaction' && mines && tries < 200; tries++) {
      if (await direct('eth_getTransactionReceipt', [result])) break
    }
    return result
  }
  const tools = toolsFor(rpc)
  await rpc('anvil_setBalance', [FAUCET.address, numberToHex(1_000_000n * ETHER)])
  for (const name of ['Token', 'Shop', 'Oracle']) await tools.transact({ data: CONTRACTS[name] })
  return { ...tools, url, stop: () => child.kill() }
}

/** One anvil for a file of tests. The function gives it to a test, and undoes afterwards what that test did. */
export function sharedAnvil() {
  let anvil: Awaited<ReturnType<typeof startAnvil>>
  beforeAll(async () => {
    anvil = await startAnvil()
  })
  afterAll(() => anvil?.stop())
  return async () => {
    const snapshot = await anvil.rpc('evm_snapshot', [])
    onTestFinished(async () => {
      await anvil.rpc('anvil_dropAllTransactions', [])
      await anvil.automine(true)
      await anvil.rpc('evm_revert', [snapshot])
      await anvil.rpc('anvil_setNextBlockBaseFeePerGas', [numberToHex(GWEI)])
      await anvil.rpc('evm_setTime', [Math.floor(Date.now() / 1000)])
    })
    return anvil
  }
}
