// Blocks of LEZ v0.4, as lez/common/src/block.rs and transaction.rs lay them out.
import { FieldReader } from '../field-reader.ts'
import { type Id, sha256 } from '../ids.ts'
import { HEADER_BYTES } from '../sequencer.ts'
import { type Call, type Message, readActor, readActors, readPublic, readSigning } from './transaction.ts'

export interface Included extends Pick<Message, 'nonces' | 'fee'> {
  hash: Id
  /** A private transaction shows none. */
  call: Call | undefined
  /** One that has not succeeded did nothing, but has used its nonces and was charged. */
  succeeded: boolean
  charged: bigint
}

/** The users' transactions in a block. Throws a `RangeError` for bytes that are no such block. */
export function transactionsIn(block: Buffer): Included[] {
  const fields = new FieldReader(block)
  fields.bytes(HEADER_BYTES)
  const position = (): number => block.length - fields.bytesLeft
  const transactions = fields.list(() => {
    const isPublic = fields.variant([true, false])
    const start = position()
    const call = isPublic ? readPublic(fields) : undefined
    const { nonces, fee } = call ?? readPrivate(fields)
    return { hash: sha256(block.subarray(start, position())), call, nonces, fee }
  })
  const receipts = fields.list(() => {
    const succeeded = fields.variant([false, true])
    // The gas and the bytes that it used, then its base fee, its tip and what was given back.
    fields.bytes(16)
    const charged = fields.amount() + fields.amount()
    fields.amount()
    return { succeeded, charged }
  })
  fields.variant(['pending', 'safe', 'finalized'])
  fields.end()
  // The chain's own transactions come last, and have no receipt.
  return transactions.flatMap((transaction, place) => {
    const receipt = receipts[place]
    return receipt ? { ...transaction, ...receipt } : []
  })
}

/** Passes over `ProvenExecution` (lee/state_machine/core/src/circuit_io.rs), to the public accounts that sign. */
function readPrivate(fields: FieldReader): Pick<Message, 'nonces' | 'fee'> {
  const ids = (count: number): unknown => fields.bytes(32 * count)
  const bytes = (): unknown => fields.sizedBytes()
  const note = (): unknown => [bytes(), bytes()]
  const envelope = (): unknown => [readActor(fields), readActor(fields), bytes()]
  const delivery = (): unknown => [envelope(), fields.list(() => readActor(fields)), fields.list(() => ids(1))]
  const nothing = (): unknown => undefined
  const oneOf = (...variants: (() => unknown)[]): unknown => fields.variant(variants)()
  const boundary = (): unknown => fields.list(() => oneOf(delivery, delivery, nothing, nothing))
  const sealed = (): unknown => [ids(1), note()]

  readActors(fields)
  boundary()
  // Its messages, recovery bindings, public root and private actions.
  fields.list(() => oneOf(envelope, sealed))
  fields.list(sealed)
  fields.optional(() => [readActor(fields), bytes()])
  fields.list(() => [ids(3), note()])
  // The first and last block and time at which it is valid.
  for (let bound = 0; bound < 4; bound++) fields.optional(() => fields.u64())
  // The programs that it ran, and the fee that it pays inside its proof.
  fields.list(() => ids(fields.variant([2, 1])))
  fields.optional(() => [fields.optionalId(), fields.u64(), fields.optional(() => [ids(3), bytes(), boundary()])])
  const signing = readSigning(fields)
  // The proof.
  bytes()
  return signing
}
