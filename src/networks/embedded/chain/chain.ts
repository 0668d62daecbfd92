import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { type Clock, DAY_MS, sleep } from '../../../base/async/clock.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { amountSchema, parseWith, wholeNumber } from '../../../base/values/schemas.ts'
import type { Id, Invoice } from '../../logos/wallet/ids.ts'
import type { ReleaseName } from '../../logos/wallet/releases/releases.ts'
import type { SequencerTransport } from '../../logos/wallet/sequencer.ts'
import type { EmbeddedModule } from '../bus.ts'
import { ESCROW_PROGRAM, escrow } from './escrow-program.ts'
import { decode, encode, Ledger } from './ledger.ts'
import { lezCore, newNote } from './lez-core.ts'
import { GOVERNANCE_PROGRAM, governance, type Program } from './programs.ts'
import { answer } from './rpc.ts'
import { EMPTY_ENTRY, hashOf, include, type Rules, type Transaction } from './rules.ts'
import { readSigned } from './signed-transfers.ts'
import { TOKEN_PROGRAM, token, VAULT_PROGRAM, vault } from './stock-programs.ts'

/** Goes into the wallet's configuration. Nothing dials it. */
export const LOCAL_SEQUENCER_URL = 'http://local-chain.invalid'

/** What becomes of a submitted transaction, apart from the chain's rules. */
export type Fate = { drop?: boolean; loseReply?: boolean; delayMs?: number }

export interface ChainOptions {
  release?: ReleaseName
  /** How long a proof holds the wallet's lock. */
  proofMs?: number
  /** How long a transaction waits for its block. */
  blockMs?: number
  /** Makes a block at each such interval, also an empty one, as the real chain does. Otherwise a transaction makes one. */
  blockIntervalMs?: number
  /** Makes wallet files as large as the real ones, which costs time. */
  hasFullSizeFiles?: boolean
  /** The price of a cycle and of a byte in a public transaction on 0.5. The real chain's is at least 8. */
  baseFee?: bigint
  /** More programs, by id. */
  programs?: Record<Id, Program>
}

const environmentSchema = z.object({
  AGENT_LOCAL_LEZ_DIALECT: z.enum(['0.4', '0.5']).optional(),
  AGENT_LOCAL_PROOF_MS: wholeNumber(0, DAY_MS).optional(),
  AGENT_LOCAL_BLOCK_MS: wholeNumber(0, DAY_MS).optional(),
  AGENT_LOCAL_BASE_FEE: amountSchema.optional(),
})

const sendRequestSchema = z.object({ id: z.unknown(), params: z.tuple([z.string()]) })

export function chainOptionsFrom(environment: NodeJS.ProcessEnv): ChainOptions {
  const set = Object.fromEntries(Object.entries(environment).filter(([, value]) => value !== ''))
  const given = parseWith(environmentSchema, set, 'The environment')
  return {
    release: given.AGENT_LOCAL_LEZ_DIALECT,
    proofMs: given.AGENT_LOCAL_PROOF_MS,
    blockMs: given.AGENT_LOCAL_BLOCK_MS,
    baseFee: given.AGENT_LOCAL_BASE_FEE,
  }
}

/**
 * A simulated LEZ chain with play money and no proofs. Processes that name the same `dir` share it. It has no timer:
 * whoever reads it first after a transaction is due builds the block.
 */
export class LocalChain {
  proofMs: number
  blockMs: number
  /** While it is false, the sequencer answers nobody. */
  isReachable = true
  /** Asked for each transaction that a wallet submits, to inject a fault. */
  fate = (_transaction: Transaction): Fate => ({})
  readonly #dir: string | undefined
  readonly #clock: Clock
  readonly #rules: Rules
  readonly #blockIntervalMs: number | undefined
  readonly #hasFullSizeFiles: boolean
  /** The chain keeps its own time, which a change of the machine's clock does not move while it runs. */
  readonly #epochMs: number
  #opened: Ledger | undefined
  #closed = false

  constructor(options: ChainOptions & { dir?: string; clock: Clock }) {
    const { release = '0.5', baseFee = 0n, programs, clock } = options
    this.proofMs = options.proofMs ?? 0
    this.blockMs = options.blockMs ?? 0
    this.#dir = options.dir
    this.#clock = clock
    this.#blockIntervalMs = options.blockIntervalMs
    this.#hasFullSizeFiles = options.hasFullSizeFiles ?? false
    const stock = release === '0.4' ? { [TOKEN_PROGRAM]: token, [VAULT_PROGRAM]: vault } : { [ESCROW_PROGRAM]: escrow }
    this.#rules = { release, baseFee, programs: { [GOVERNANCE_PROGRAM]: governance, ...stock, ...programs } }
    this.#epochMs = clock.now() - clock.elapsedMs()
  }

  /** A new `lez_core`, with no wallet open. */
  module(): EmbeddedModule {
    return lezCore({
      rules: this.#rules,
      ledger: () => this.#ledger(),
      isReachable: () => this.isReachable,
      hasFullSizeFiles: this.#hasFullSizeFiles,
      prove: async (signal) => {
        if (this.proofMs > 0) await sleep(this.#clock, this.proofMs, signal)
      },
      blockMs: () => this.blockMs,
      submit: (transaction) => this.#submit(transaction),
      tick: () => this.#buildBlock(this.#ledger()),
    })
  }

  readonly sequencer: SequencerTransport = async (body) => {
    if (!this.isReachable) throw new Error('connection refused')
    if (body.includes('"sendTransaction"')) return this.#takeSigned(body)
    return answer(this.#ledger(), this.#rules, body)
  }

  /** Makes play money, in a new note or a public account. An invoice takes it once, like any payment. */
  readonly mint = (to: Invoice | Id, amount: bigint): void => {
    const end = typeof to === 'string' ? { account: to } : newNote(to)
    this.#enqueue({ kind: 'transfer', from: 'mint', to: end, amount, nonces: {}, salt: randomUUID() }, 0, true)
  }

  /** Starts the chain again from nothing, as testnets do. */
  reset(): void {
    const ledger = this.#ledger()
    ledger.exclusively(() => ledger.wipe())
  }

  close(): void {
    this.#closed = true
    this.#opened?.close()
  }

  #now(): number {
    return Math.floor(this.#epochMs + this.#clock.elapsedMs())
  }

  /** Returns the hash, or nothing if the reply was lost. */
  #submit(transaction: Transaction): Id | undefined {
    const { drop, loseReply, delayMs = this.blockMs } = this.fate(transaction)
    if (!drop) this.#enqueue(transaction, delayMs, delayMs === 0 && !this.#blockIntervalMs)
    return loseReply ? undefined : hashOf(transaction)
  }

  async #takeSigned(body: string): Promise<string> {
    const { id, params } = sendRequestSchema.parse(JSON.parse(body))
    const transaction = await readSigned(Buffer.from(params[0], 'base64'), this.#rules.release)
    if (!transaction)
      return JSON.stringify({ jsonrpc: '2.0', id, error: { code: -32602, message: 'invalid transaction' } })
    const result = this.#submit(transaction)
    if (!result) throw new Error('connection reset')
    return JSON.stringify({ jsonrpc: '2.0', id, result })
  }

  #enqueue(transaction: Transaction, delayMs: number, makesBlock: boolean): void {
    const ledger = this.#ledger()
    ledger.exclusively(() => {
      ledger.enqueue(this.#now() + delayMs, encode(transaction))
      if (makesBlock) this.#buildBlock(ledger)
    })
  }

  /** The ledger, with every block that is due. */
  #ledger(): Ledger {
    if (this.#closed) throw new AgentError('unavailable', 'The local chain is closed.')
    this.#opened ??= new Ledger(this.#dir)
    const ledger = this.#opened
    const intervalMs = this.#blockIntervalMs
    if (ledger.height() === 0 || (!intervalMs && ledger.hasDue(this.#now()))) this.#buildBlock(ledger)
    while (intervalMs && ledger.timeMs() + intervalMs <= this.#now())
      this.#buildBlock(ledger, ledger.timeMs() + intervalMs)
    return ledger
  }

  #buildBlock(ledger: Ledger, timeMs = this.#now()): void {
    ledger.exclusively(() => {
      const included = new Map<Id, Buffer>()
      for (const entry of ledger.takeDue(timeMs)) {
        if (entry === EMPTY_ENTRY) continue
        const transaction = decode<Transaction>(entry)
        const hash = hashOf(transaction)
        const wire =
          included.has(hash) || ledger.transaction(hash) ? undefined : include(ledger, this.#rules, transaction, timeMs)
        if (wire) included.set(hash, wire)
      }
      ledger.addBlock(timeMs, included)
    })
  }
}
