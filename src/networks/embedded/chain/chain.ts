import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { type Clock, DAY_MS, sleep } from '../../../base/async/clock.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { amountSchema, parseWith, wholeNumber } from '../../../base/values/schemas.ts'
import { type Id, invoiceSchema } from '../../logos/wallet/ids.ts'
import { ACTOR_RELEASE, type ModuleRelease } from '../../logos/wallet/releases/releases.ts'
import type { SequencerTransport } from '../../logos/wallet/sequencer.ts'
import type { Fields } from '../../rail.ts'
import type { EmbeddedModule } from '../bus.ts'
import { actorLezCore } from './actors/lez-core.ts'
import { includeActors } from './actors/rules.ts'
import { type ActorTransaction, mintFor, readActorTransaction } from './actors/transactions.ts'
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

type Submitted = Transaction | ActorTransaction

const idOf = (submitted: Submitted): Id => (submitted.kind === 'actors' ? submitted.hash : hashOf(submitted))

export interface ChainOptions {
  /** The release of `lez_core`, which decides that of the chain. */
  release?: ModuleRelease
  /** How long a proof holds the wallet's lock. */
  proofMs?: number
  /** How long a transaction waits for its block. */
  blockMs?: number
  /** Makes a block at each such interval, also an empty one, as the real chain does. Otherwise a transaction makes one. */
  blockIntervalMs?: number
  /** Makes wallet files as large as the real ones, which costs time. */
  hasFullSizeFiles?: boolean
  /** The price of a cycle and of a byte in a public transaction from 0.5 on. The real chain's is at least 8. */
  baseFee?: bigint
  /** More programs, by id. */
  programs?: Record<Id, Program>
}

const environmentSchema = z.object({
  AGENT_LOCAL_LEZ_DIALECT: z.enum(['0.4', '0.5', '0.6']).optional(),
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
  fate = (_transaction: Submitted): Fate => ({})
  readonly #dir: string | undefined
  readonly #clock: Clock
  readonly #release: ModuleRelease
  /** LEZ v0.4 has rules of its own, and takes from these only the prices and the programs. */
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
    const stock = {
      '0.4': { [TOKEN_PROGRAM]: token, [VAULT_PROGRAM]: vault },
      '0.5': { [ESCROW_PROGRAM]: escrow },
      '0.6': {},
    }
    this.#release = release
    this.#rules = {
      release: release === ACTOR_RELEASE ? '0.5' : release,
      baseFee,
      programs: { [GOVERNANCE_PROGRAM]: governance, ...stock[release], ...programs },
    }
    this.#epochMs = clock.now() - clock.elapsedMs()
  }

  /** A new `lez_core`, with no wallet open. */
  module(): EmbeddedModule {
    if (this.#release === ACTOR_RELEASE) return actorLezCore()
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
    return answer(this.#ledger(), { ...this.#rules, release: this.#release }, body)
  }

  /** Makes play money, in a new note or a public account. An invoice takes it once, like any payment. */
  readonly mint = (to: Fields | Id, amount: bigint): void => {
    if (this.#release === ACTOR_RELEASE) {
      this.#enqueue(mintFor(to, amount), 0, true)
      return
    }
    const end = typeof to === 'string' ? { account: to } : newNote(invoiceSchema.parse(to))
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
  #submit(transaction: Submitted): Id | undefined {
    const { drop, loseReply, delayMs = this.blockMs } = this.fate(transaction)
    if (!drop) this.#enqueue(transaction, delayMs, delayMs === 0 && !this.#blockIntervalMs)
    return loseReply ? undefined : idOf(transaction)
  }

  async #takeSigned(body: string): Promise<string> {
    const { id, params } = sendRequestSchema.parse(JSON.parse(body))
    const wire = Buffer.from(params[0], 'base64')
    const transaction = await (this.#release === ACTOR_RELEASE
      ? readActorTransaction(wire)
      : readSigned(wire, this.#release))
    if (!transaction)
      return JSON.stringify({ jsonrpc: '2.0', id, error: { code: -32602, message: 'invalid transaction' } })
    const result = this.#submit(transaction)
    if (!result) throw new Error('connection reset')
    return JSON.stringify({ jsonrpc: '2.0', id, result })
  }

  #enqueue(transaction: Submitted, delayMs: number, makesBlock: boolean): void {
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
      const receipts: Buffer[] = []
      for (const entry of ledger.takeDue(timeMs)) {
        if (entry === EMPTY_ENTRY) continue
        const transaction = decode<Submitted>(entry)
        const hash = idOf(transaction)
        if (included.has(hash) || ledger.transaction(hash)) continue
        const { wire, receipt } =
          transaction.kind === 'actors'
            ? (includeActors(ledger, this.#rules, transaction, timeMs) ?? {})
            : { wire: include(ledger, this.#rules, transaction, timeMs) }
        if (wire) included.set(hash, wire)
        if (receipt) receipts.push(receipt)
      }
      ledger.addBlock(timeMs, included, this.#release === ACTOR_RELEASE ? receipts : undefined)
    })
  }
}
