// The rules of LEZ v0.4 for public transactions, from upstream's specification of LEE and lez/chain_state/src/apply.rs.
import { accountOfKey, KEY_STATE_BYTES, stateOfKey } from '../../../logos/wallet/actors/keys.ts'
import {
  type Actor,
  type Message,
  NATIVE_TOKEN,
  PROGRAM_LOADER,
  transferIn,
  type Witness,
} from '../../../logos/wallet/actors/transaction.ts'
import { FieldReader } from '../../../logos/wallet/field-reader.ts'
import { fromHex, type Id, littleEndian, programAccountId, sha256, toHex } from '../../../logos/wallet/ids.ts'
import type { Ledger } from '../ledger.ts'
import { recorder } from '../programs.ts'
import { attempt, CALL_CYCLES, change, demand, type Rules } from '../rules.ts'
import { type ActorTransaction, contentOf } from './transactions.ts'

/** Under this id each account keeps the key for its next nonce. */
const SIGNATURE_PROGRAM = sha256('local/signature')
const [HEADER, SEGMENT] = ['00', '01']

/** Applies a transaction to the next block. One whose signers or fee are wrong is dropped without a trace. */
export function includeActors(
  ledger: Ledger,
  rules: Rules,
  transaction: ActorTransaction,
  timeMs: number,
): { wire: Buffer; receipt: Buffer } | undefined {
  const wire = fromHex(transaction.wire)
  const { witnesses, ...message } = contentOf(wire)
  const { fee } = message
  if (!fee) {
    const { to = '', amount = 0n } = transferIn(message) ?? {}
    credit(ledger, to, amount)
    return { wire, receipt: receiptOf(true, 0n, 0, 0n) }
  }
  let receipt: Buffer | undefined
  attempt(ledger, () => {
    const priceOf = (gas: bigint): bigint => (gas + BigInt(wire.length)) * rules.baseFee + fee.tip
    const reserve = priceOf(fee.gasLimit)
    demand(reserve <= fee.maxFee)
    for (const [place, signer] of message.nonces.entries()) authenticate(ledger, signer, witnesses[place])
    credit(ledger, fee.payer, -reserve)
    // A transaction that fails is charged for all its gas.
    let gas = fee.gasLimit
    const succeeded = attempt(ledger, () => {
      const burnt = execute(ledger, rules, message, timeMs)
      demand(burnt <= fee.gasLimit)
      gas = burnt
    })
    credit(ledger, fee.payer, reserve - priceOf(gas))
    receipt = receiptOf(succeeded, gas, wire.length, priceOf(gas))
  })
  return receipt && { wire, receipt }
}

function receiptOf(succeeded: boolean, gas: bigint, bytes: number, fee: bigint): Buffer {
  const amounts = [littleEndian(gas, 8), littleEndian(BigInt(bytes), 8), littleEndian(fee, 16), Buffer.alloc(32)]
  return Buffer.concat([Buffer.of(Number(succeeded)), ...amounts])
}

function authenticate(ledger: Ledger, { account: id, nonce }: Message['nonces'][number], witness?: Witness): void {
  demand(witness !== undefined)
  change(ledger, id, (account) => {
    const initial = witness.proof.slice(0, -192)
    const stored = account.data[SIGNATURE_PROGRAM]
    demand(stored ? initial === '' : initial.length === 2 * KEY_STATE_BYTES && accountOfKey(initial) === id)
    demand(stateOfKey(witness.proof.slice(-64)) === (stored ?? initial) && account.nonce++ === nonce)
    account.data[SIGNATURE_PROGRAM] = witness.next
  })
}

function credit(ledger: Ledger, id: Id, amount: bigint): void {
  change(ledger, id, (account) => {
    account.balance += amount
    demand(account.balance >= 0n)
  })
}

/** Returns the gas that it burnt. */
function execute(ledger: Ledger, rules: Rules, message: Message, timeMs: number): bigint {
  const { root, evidence } = message
  const shown = evidence.map((one) =>
    'key' in one ? accountOfKey(one.key) : programAccountId(one.program, fromHex(one.seed)),
  )
  const admit = (id: Id): void => demand(ledger.hasAccount(id) || shown.includes(id))
  admit(root.account)
  if (root.program === PROGRAM_LOADER) return load(ledger, message)
  if (root.program !== NATIVE_TOKEN) return call(ledger, rules, message, { timeMs, admit })
  const transfer = transferIn(message)
  demand(transfer !== undefined && isSigned(message, root))
  admit(transfer.to)
  credit(ledger, transfer.from, -transfer.amount)
  credit(ledger, transfer.to, transfer.amount)
  return 0n
}

function isSigned({ actors }: Message, { account, program }: Actor): boolean {
  return actors.some((actor) => actor.account === account && actor.program === program && actor.signs)
}

/** Writes a segment or a header. It burns a unit of gas for each byte of the segments that it reads. */
function load(ledger: Ledger, message: Message): bigint {
  const fields = new FieldReader(fromHex(message.data))
  const isHeader = fields.variant([false, true])
  if (!isHeader) fields.sizedBytes()
  let next = isHeader ? fields.id() : fields.optionalId()
  if (isHeader) fields.variant(['mutable', 'immutable'])
  fields.end()
  let gas = 0n
  while (next) {
    const segment = new FieldReader(fromHex(ledger.account(next).data[PROGRAM_LOADER] ?? ''))
    demand(toHex(segment.bytes(1)) === SEGMENT)
    gas += BigInt(segment.sizedBytes().length)
    next = isHeader ? segment.optionalId() : undefined
  }
  change(ledger, message.root.account, ({ data }) => {
    demand(!data[PROGRAM_LOADER] && isSigned(message, message.root))
    data[PROGRAM_LOADER] = (isHeader ? HEADER : SEGMENT) + message.data.slice(2)
  })
  return gas
}

/**
 * A stand-in program sees all its actors at once, the root first. It may take from a balance that was signed for, and from
 * an account in which it keeps something.
 */
function call(
  ledger: Ledger,
  rules: Rules,
  message: Message,
  { timeMs, admit }: { timeMs: number; admit(id: Id): void },
): bigint {
  const { root, actors } = message
  const id = root.program
  const program = rules.programs[id] ?? (ledger.account(id).data[PROGRAM_LOADER]?.startsWith(HEADER) && recorder)
  const declared = actors.filter((actor) => actor.program === id).map(({ account }) => account)
  demand(Boolean(program) && declared.includes(root.account))
  const views = [...new Set([root.account, ...declared])].map((account) => {
    const { balance, data } = ledger.account(account)
    return { id: account, signed: isSigned(message, { account, program: id }), balance, data: data[id] ?? '' }
  })
  if (program) program(views, fromHex(message.data), rules.release, { program: id, timeMs, askForBlockAt() {} })
  let created = 0n
  for (const view of views) {
    const before = ledger.account(view.id)
    if (view.balance === before.balance && view.data === (before.data[id] ?? '')) continue
    const mayDebit =
      isSigned(message, { account: view.id, program: NATIVE_TOKEN }) || (!view.signed && id in before.data)
    demand(view.balance >= (mayDebit ? 0n : before.balance))
    admit(view.id)
    created += view.balance - before.balance
    const data = { ...before.data, ...(view.data !== '' && { [id]: view.data }) }
    ledger.putAccount(view.id, { ...before, balance: view.balance, data })
  }
  demand(created === 0n)
  return CALL_CYCLES
}
