import {
  amountHex,
  creationNullifier,
  deploymentHash,
  firstNonce,
  fromHex,
  fromLittleEndian,
  type Id,
  sha256,
  ZERO_ID,
} from '../../logos/wallet/ids.ts'
import { flawOfBinary } from '../../logos/wallet/programs/binary.ts'
import { listHex, noncesHex } from '../../logos/wallet/public/transaction.ts'
import { GAS_LIMIT } from '../../logos/wallet/releases/0.5.ts'
import type { ReleaseName } from '../../logos/wallet/releases/releases.ts'
import { type Account, encode, type Ledger, type Note } from './ledger.ts'
import { type Program, type ProgramAccount, recorder, TRANSFER_PROGRAM } from './programs.ts'

/** One end of a transfer. A note is given as its wallet last saw it, and a new one has a nonce of 0. */
export type End = { account: Id } | { note: Note }

export type Transaction = {
  /** The signers' nonces when the wallet built it. */
  nonces: Record<Id, bigint>
  /** Who pays the fee. Only public transactions on 0.5 have one. */
  payer?: Id
  /** One that came as signed bytes has the hash of those. */
  hash?: Id
  /** Those bytes, in hex, with which it stands in its block. */
  wire?: string
} & (
  | { kind: 'transfer'; from: End | 'mint'; to: End; amount: bigint; salt: string }
  | { kind: 'register'; account: Id }
  | { kind: 'call'; program: Id; accounts: Id[]; signers: Id[]; instruction: string }
  | { kind: 'deploy'; binary: string; header?: Id }
)

export interface Rules {
  release: ReleaseName
  /** The price of a cycle and of a byte. */
  baseFee: bigint
  programs: Readonly<Record<Id, Program>>
}

/** An entry of the mempool that is no transaction, and only makes a block. */
export const EMPTY_ENTRY = ''

export const CALL_CYCLES = 50_000n
const MAX_DATA_BYTES = 100 * 1024

export function hashOf(transaction: Transaction): Id {
  if (transaction.hash) return transaction.hash
  const unsigned = transaction.kind === 'deploy' && !transaction.header
  return unsigned ? deploymentHash(fromHex(transaction.binary)) : sha256(encode(transaction))
}

function sizeOf(transaction: Transaction): bigint {
  if (transaction.wire) return BigInt(transaction.wire.length / 2)
  if (transaction.kind === 'call')
    return BigInt(240 + transaction.accounts.length * 64 + transaction.instruction.length / 2)
  return BigInt(371 + (transaction.kind === 'deploy' ? transaction.binary.length / 2 : 0))
}

/** What the payer must hold, which is far more than it is charged. */
export function reserveFor(transaction: Transaction, { baseFee }: Rules): bigint {
  return (BigInt(GAS_LIMIT) + sizeOf(transaction)) * baseFee
}

/** Applies a transaction to the next block and returns its bytes. One that breaks a rule is dropped without a trace. */
export function include(ledger: Ledger, rules: Rules, transaction: Transaction, timeMs: number): Buffer | undefined {
  const { payer } = transaction
  const published: Id[] = []
  const applied = attempt(ledger, () => {
    for (const [id, nonce] of Object.entries(transaction.nonces)) {
      change(ledger, id, (account) => demand(account.nonce++ === nonce))
    }
    if (!payer) return execute(ledger, rules, transaction, published, timeMs)
    change(ledger, payer, (account) => {
      demand(account.balance >= reserveFor(transaction, rules))
      account.balance -= (sizeOf(transaction) + (transaction.kind === 'call' ? CALL_CYCLES : 0n)) * rules.baseFee
    })
    // Once its fee is paid, a transaction is included even if it fails.
    attempt(ledger, () => execute(ledger, rules, transaction, published, timeMs))
  })
  if (!applied) return undefined
  if (transaction.wire) return fromHex(transaction.wire)
  return fromHex(
    [published.length > 0 ? '01' : '00', ...published, ...inTheClear(transaction), hashOf(transaction)].join(''),
  )
}

/** What anyone can read of a transaction in its block, in hex. */
function inTheClear(transaction: Transaction): string[] {
  if (transaction.kind === 'call') return transaction.payer ? messageOf(transaction) : transaction.accounts
  if (transaction.kind === 'deploy') return [transaction.binary]
  if (transaction.kind === 'register') return [transaction.account]
  return [transaction.from, transaction.to].flatMap((end) => (end !== 'mint' && 'account' in end ? [end.account] : []))
}

/** As LEZ v0.3 lays out a call: each list is behind its length, and each account has the program's shard. */
function messageOf({ program, accounts, nonces, instruction }: Transaction & { kind: 'call' }): string[] {
  return [
    program,
    listHex(accounts.map((account) => account + program)),
    noncesHex(Object.values(nonces)),
    listHex([instruction], instruction.length / 2),
  ]
}

function execute(ledger: Ledger, rules: Rules, transaction: Transaction, published: Id[], timeMs: number): void {
  switch (transaction.kind) {
    case 'transfer':
      if (transaction.from !== 'mint') credit(ledger, rules, transaction.from, -transaction.amount, published)
      credit(ledger, rules, transaction.to, transaction.amount, published)
      break
    case 'register':
      change(ledger, transaction.account, (account) => {
        demand(account.owner === ZERO_ID)
        account.owner = TRANSFER_PROGRAM
      })
      break
    case 'call':
      call(ledger, rules, transaction, timeMs)
      break
    case 'deploy': {
      demand(flawOfBinary(fromHex(transaction.binary)) === undefined)
      const image = sha256('local/image', fromHex(transaction.binary))
      demand(ledger.addProgram(transaction.header ?? image))
      if (transaction.header) change(ledger, transaction.header, ({ data }) => Object.assign(data, { [image]: image }))
    }
  }
}

function credit(ledger: Ledger, { release }: Rules, end: End, amount: bigint, published: Id[]): void {
  if ('account' in end) {
    change(ledger, end.account, (account) => {
      account.balance += amount
      demand(account.balance >= 0n && (release === '0.5' || account.owner !== ZERO_ID))
    })
    return
  }
  const { note } = end
  const isNew = note.nonce === 0n
  const nullifier = isNew ? creationNullifier(note.id) : sha256('local/spend', note.id, amountHex(note.nonce))
  demand(ledger.publish(nullifier) && note.balance + amount >= 0n)
  published.push(nullifier)
  const nonce = isNew ? firstNonce(note.id) : fromLittleEndian(fromHex(sha256(nullifier)).subarray(0, 16))
  ledger.putNote({ ...note, balance: note.balance + amount, nonce })
}

/** A program may take all that a signer holds, and nothing from anyone else. */
function call(ledger: Ledger, rules: Rules, transaction: Transaction & { kind: 'call' }, timeMs: number): void {
  const { program: id, accounts: ids, signers } = transaction
  const program = rules.programs[id] ?? (ledger.hasProgram(id) ? recorder : undefined)
  demand(program !== undefined && new Set(ids).size === ids.length)
  const views = ids.map((account) => {
    const { balance, data } = ledger.account(account)
    return { id: account, signed: signers.includes(account), balance, data: data[id] ?? '' }
  })
  const askForBlockAt = (atMs: number): void => ledger.enqueue(atMs, EMPTY_ENTRY)
  program(views, fromHex(transaction.instruction), rules.release, { program: id, timeMs, askForBlockAt })
  let created = 0n
  for (const view of views) {
    change(ledger, view.id, (account) => {
      if (rules.release === '0.4') claimOrCheckOwner(account, view, id)
      const mayDebit = view.signed || id in account.data || account.owner === id
      demand(view.balance >= (mayDebit ? 0n : account.balance) && view.data.length / 2 <= MAX_DATA_BYTES)
      created += view.balance - account.balance
      account.balance = view.balance
      if (view.data === (account.data[id] ?? '')) return
      account.owner = id
      account.data[id] = view.data
    })
  }
  demand(created === 0n)
}

/** On LEZ v0.2 a program changes only an account that it owns, or an unused one, which it then owns. */
function claimOrCheckOwner(account: Account, after: ProgramAccount, program: Id): void {
  const isWritten = after.data !== (account.data[program] ?? '')
  if (account.owner === ZERO_ID) {
    // A signer's nonce has been counted already.
    demand(account.balance === 0n && account.nonce === (after.signed ? 1n : 0n))
    if (isWritten || after.balance > 0n) account.owner = program
  } else if (account.owner !== program) {
    // A program can have the transfer program debit a signer, by a chained call.
    demand(!isWritten && (after.balance >= account.balance || account.owner === TRANSFER_PROGRAM))
  }
}

export function change(ledger: Ledger, id: Id, edit: (account: Account) => unknown): void {
  const account = ledger.account(id)
  edit(account)
  ledger.putAccount(id, account)
}

export function attempt(ledger: Ledger, work: () => void): boolean {
  try {
    ledger.exclusively(work)
    return true
  } catch {
    return false
  }
}

export function demand(holds: boolean): asserts holds {
  if (!holds) throw new Error('The transaction breaks a rule of the chain.')
}
