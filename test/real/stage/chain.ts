import { execFile } from 'node:child_process'
import { appendFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { inject } from 'vitest'
import { Lock } from '../../../src/base/async/concurrency.ts'
import { Lazy } from '../../../src/base/async/lazy.ts'
import { fromHex, fromLittleEndian, type ShieldedKeys } from '../../../src/networks/logos/wallet/ids.ts'
import { httpTransport, Sequencer } from '../../../src/networks/logos/wallet/sequencer.ts'
import { eventually, freePort } from '../../support/waku-node.ts'
import { environmentIn, startService, workFolder } from './programs.ts'

/** Every LEZ v0.2 chain starts with 10,000 in this account, whose key upstream publishes for tests. */
const FUNDER = {
  account: 'Public/6iArKUXxhUJqS7kCaPNhwMWt3ro71PDyBj7jwAyE2VQV',
  key: '10a26a9aec7d34b82364eeae45c5294dbb0a764b000b94eeb9b58511dc487c4d',
}

/** Shielded keys, with the identifier of an invoice or without, or a registered account as `Public/<base58>`. */
export type Payee = (ShieldedKeys & { identifier?: string }) | string

export type RealChain = Awaited<ReturnType<typeof startChain>>

/** A new chain on the real sequencer. Even an empty block costs processor time, so keep blocks at a second or more. */
export async function startChain({ blockSeconds = 1, transactionsInBlock = 20 } = {}) {
  const dir = workFolder('chain')
  const port = await freePort()
  const url = `http://127.0.0.1:${port}`
  const sequencer = new Sequencer(httpTransport(url))
  const configPath = join(dir, 'sequencer_config.json')
  const config = {
    home: join(dir, 'data'),
    max_num_tx_in_block: transactionsInBlock,
    max_block_size: '1 MiB',
    mempool_max_size: 1000,
    block_create_timeout: `${blockSeconds}s`,
    retry_pending_blocks_timeout: '5s',
    metrics_address: null,
    // A standalone sequencer has no base layer, but insists on these.
    bedrock_config: { channel_id: '01'.repeat(32), node_url: url, funding_key: '01'.repeat(32) },
    genesis: [],
    signing_key: Array(32).fill(1),
  }
  writeFileSync(configPath, JSON.stringify(config))
  const args = [configPath, '--listen-address', '127.0.0.1', '--port', String(port)]
  const service = await startService({ part: 'LEZ_SEQUENCER_BIN', args, dir, isReady: () => sequencer.height() })
  const wallet = stockWallet(url)

  /** Pays from the funder, and waits for the block. */
  function pay(payee: Payee, amount: number | bigint) {
    return wallet.transact('auth-transfer', 'send', '--from', FUNDER.account, ...flagsOf(payee), `--amount=${amount}`)
  }

  /** Waits until the chain has grown by `count` blocks. */
  async function blocks(count: number) {
    const wanted = (await sequencer.height()) + count
    await eventually(`block ${wanted}`, async () => (await sequencer.height()) >= wanted || undefined, 200)
  }

  /** Puts a new chain at the same URL, as a reset of the testnet does. */
  async function reset() {
    await service.stop('SIGKILL')
    rmSync(config.home, { recursive: true })
    await service.start()
  }

  return { ...service, url, sequencer, wallet, pay, blocks, reset }
}

function flagsOf(payee: Payee) {
  if (typeof payee === 'string') return ['--to', payee]
  const flags = ['--to-npk', payee.npk, '--to-vpk', payee.vpk]
  if (payee.identifier) flags.push(`--to-identifier=${fromLittleEndian(fromHex(payee.identifier))}`)
  return flags
}

/** Upstream's wallet program, holding the funder's key. Its commands take turns. */
function stockWallet(url: string) {
  const dir = workFolder('wallet')
  const sequencer = new Sequencer(httpTransport(url))
  const env = { ...environmentIn(dir), LEE_WALLET_HOME_DIR: dir }
  const config = {
    sequencers: [{ sequencer_addr: url }],
    seq_poll_timeout: '250ms',
    seq_tx_poll_max_blocks: 240,
    seq_poll_max_retries: 5,
    seq_block_poll_max_amount: 100,
  }
  writeFileSync(join(dir, 'wallet_config.json'), JSON.stringify(config))

  async function execute(args: string[]) {
    const running = promisify(execFile)(inject('parts').LEZ_WALLET_BIN, args, { env })
    // A new wallet asks for a password.
    running.child.stdin.on('error', () => {}).end('\n')
    const { stdout } = await running
    appendFileSync(join(dir, 'output.log'), stdout)
    return stdout
  }
  const imported = new Lazy(() => execute(['account', 'import', 'public', '--private-key', FUNDER.key]))
  const turns = new Lock()
  const inTurn = (work) => turns.run(() => imported.get().then(work))

  return {
    /** Gives what the command prints. */
    run: (...args: string[]): Promise<string> => inTurn(() => execute(args)),
    /** Runs a command that sends a transaction, and gives its hash once it is in a block. Not all commands wait. */
    transact: (...args: string[]): Promise<string> =>
      inTurn(async () => {
        const printed = await execute(args)
        const hash = /^Transaction hash.*?([0-9a-f]{64})/m.exec(printed)?.[1]
        if (!hash) throw new Error(`LEZ_WALLET_BIN printed no transaction hash: ${printed}`)
        await eventually(`transaction ${hash}`, async () => (await sequencer.isIncluded(hash)) || undefined, 200)
        return hash
      }),
  }
}
