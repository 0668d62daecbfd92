import { fromHex, type Id, publicAccountId, toHex } from '../ids.ts'
import type { Release } from '../releases/release.ts'
import type { Sequencer } from '../sequencer.ts'
import { listHex } from './transaction.ts'

/** A signature and its key. */
const WITNESS_BYTES = 96
const ID_BYTES = 32

export type MarkedPayment = { to: Id; marker: Id }

/**
 * Gives a function that finds in a block the transfers with two signers, of which the second is taken for a marker. All
 * such transfers of a release have one shape. Another transaction can hold the same bytes as its data, so what it finds
 * says only which accounts are worth a look.
 */
export async function markedPaymentFinder(
  release: Release,
  sequencer: Pick<Sequencer, 'programs'>,
): Promise<(block: Buffer) => MarkedPayment[]> {
  const [from, to] = ['aa'.repeat(ID_BYTES), 'bb'.repeat(ID_BYTES)]
  const parts = { from, to, amount: 0n, payer: from, nonces: [0n, 0n] }
  const model = fromHex(await release.publicMessages.transfer(sequencer, parts))
  const [start, toAt] = [model.subarray(0, model.indexOf(fromHex(from))), model.indexOf(fromHex(to))]
  const twoWitnesses = fromHex(listHex([], 2))
  const length = model.length + twoWitnesses.length + 2 * WITNESS_BYTES
  return (block) => {
    const found: MarkedPayment[] = []
    for (let at = block.indexOf(start); at >= 0 && at + length <= block.length; at = block.indexOf(start, at + 1)) {
      const body = block.subarray(at, at + length)
      if (!body.subarray(model.length, -2 * WITNESS_BYTES).equals(twoWitnesses)) continue
      const marker = publicAccountId(toHex(body.subarray(-ID_BYTES)))
      found.push({ to: toHex(body.subarray(toAt, toAt + ID_BYTES)), marker })
    }
    return found
  }
}
