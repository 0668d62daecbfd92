import { randomBytes } from 'node:crypto'
import { amountHex, fromHex, publicName } from '../../src/networks/logos/wallet/ids.ts'
import { accountOf, listHex, noncesHex, signMessage } from '../../src/networks/logos/wallet/public/transaction.ts'
import type { Sequencer } from '../../src/networks/logos/wallet/sequencer.ts'
import { holdingIn, transferMessage } from '../../src/networks/logos/wallet/tokens/layout.ts'
import { referenceFor } from '../../src/networks/logos/wallet/tokens/parts.ts'

type Payee = { holding: string; marker?: string; reference?: string }

/** Defines a token on a LEZ v0.2 chain, real or embedded, and pays out of its supply. `wait` lets a block come. */
export async function issueToken(
  sequencer: Sequencer,
  wait: () => Promise<unknown>,
  keys: [Buffer, Buffer] = [randomBytes(32), randomBytes(32)],
) {
  const [definition, supply] = [accountOf(keys[0]), accountOf(keys[1])]
  const { token: program = '' } = await sequencer.programs()
  async function until(what: string, isDone: () => Promise<unknown>) {
    for (let blocks = 0; !(await isDone()); blocks++) {
      if (blocks === 20) throw new Error(`The chain did not include ${what}.`)
      await wait()
    }
  }
  async function transact(message: string, secrets: Buffer[]) {
    const { wire, hash } = await signMessage(message, secrets)
    await sequencer.send(wire)
    await until('a transaction of the issuer', () => sequencer.isIncluded(hash))
  }
  const named = `01000000${listHex([Buffer.from('Nuts').toString('hex')], 4)}${amountHex(10n ** 9n)}`
  await transact(program + listHex([definition, supply]) + noncesHex([0n, 0n]) + listHex([named], 7), keys)
  const balanceOf = async (holding: string) => holdingIn(await sequencer.account(holding), program)?.balance

  /** With no `marker` it pays as any wallet does, unless it is told to name a `reference` all the same. */
  async function pay(
    { holding, marker = undefined, reference = marker && referenceFor(marker) }: Payee,
    amount: bigint,
  ) {
    await until('the opening of a holding', async () => (await balanceOf(holding)) !== undefined)
    const { nonce } = await sequencer.account(supply)
    const message = transferMessage(
      program,
      { from: supply, to: holding, amount, reference },
      marker ? [nonce, 0n] : [nonce],
    )
    await transact(message, marker ? [keys[1], fromHex(marker)] : [keys[1]])
  }
  const token = { symbol: 'ACORN', decimals: 2, definition }
  return { token, keys, program, supply, listing: `ACORN=${publicName(definition)}:2`, pay, balanceOf }
}
