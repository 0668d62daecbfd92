import { AgentError } from '../../../../base/values/errors.ts'
import type { Json } from '../../../../base/values/json.ts'
import { ChainReset, type Spends } from '../../../rail.ts'
import { fromHex } from '../ids.ts'
import { measure } from '../programs/effects.ts'
import { chainNameOf } from '../public/chain-name.ts'
import { ACTOR_RELEASE } from '../releases/releases.ts'
import { type BlockHeader, headerOf, type PublicAccount } from '../sequencer.ts'
import { actionSchema } from './action.ts'
import { type Included, transactionsIn } from './block.ts'
import type { Cursor } from './books.ts'
import type { Parts } from './parts.ts'
import { reconcile } from './reconciler.ts'
import type { Found } from './verdict.ts'

/** Reads our two accounts, and every block since the last look for the transactions that name them. */
export class Observer {
  readonly #parts: Parts
  #isTrusted = false

  constructor(parts: Parts) {
    this.#parts = parts
  }

  distrust(): void {
    this.#isTrusted = false
  }

  async look(spends: Spends): Promise<void> {
    const { sequencer, books, store, restoration } = this.#parts
    const known = books.cursor.get()
    const height = await sequencer.height()
    if (this.#isTrusted && height === known?.head.height && restoration() === books.losses.get()?.restoration) return
    if (!this.#isTrusted) await sequencer.assertFits(ACTOR_RELEASE)
    if (!known) books.chain.set(await chainNameOf(sequencer))
    const { purse, signer } = this.#parts
    const [inPurse, inSigner, prices, measured] = await Promise.all([
      sequencer.knownAccount(purse.id),
      sequencer.knownAccount(signer.id),
      sequencer.highestNextPrices(),
      this.#measure(spends),
    ])
    // Accounts are read at the head, so they are of one block only if that has not moved meanwhile.
    if ((await sequencer.height()) !== height) return this.look(spends)
    // Accounts that the chain has never seen have no past to read.
    const { head, found } = await this.#read(known?.head, known || inPurse || inSigner ? 1 : height, height)
    const cursor: Cursor = {
      head,
      purse: holdingOf(inPurse),
      signer: holdingOf(inSigner),
      perGas: String(prices.perGas),
      perByte: String(prices.perByte),
    }
    this.#assertExplained(known, cursor, found)
    store.atomically(() => reconcile(this.#parts, spends, { cursor, found, measured }))
    this.#isTrusted = true
  }

  /** A chain of another release is not called reset, for this rail cannot start over on it. */
  async isAnotherChain(): Promise<boolean> {
    const { sequencer, books } = this.#parts
    const known = books.cursor.get()?.head
    await sequencer.assertFits(ACTOR_RELEASE)
    return known !== undefined && (await sequencer.header(known.height))?.hash !== known.hash
  }

  async #read(
    known: BlockHeader | undefined,
    first: number,
    last: number,
  ): Promise<{ head: BlockHeader; found: Found[] }> {
    const { sequencer, purse, signer } = this.#parts
    const ids = [fromHex(purse.id), fromHex(signer.id)]
    const backwards: Found[][] = []
    let head: BlockHeader | undefined
    let isSameChain = !known
    for await (const raw of sequencer.blocksBackwards(known?.height ?? first, last)) {
      const header = headerOf(raw)
      head ??= header
      if (header.height === known?.height) isSameChain = header.hash === known.hash
      else if (ids.some((id) => raw.includes(id)))
        backwards.push(readable(raw, header.height).map((one) => ({ ...one, block: header.height })))
    }
    if (!isSameChain) {
      await sequencer.assertFits(ACTOR_RELEASE)
      throw new ChainReset(
        'Spending has stopped after a chain reset: the sequencer lacks blocks that the wallet has read. ' +
          'If it is the right sequencer, `agent call wallet.rescan` starts over on the new chain.',
      )
    }
    if (!head) throw new AgentError('unavailable', 'The sequencer has no blocks yet. Wait for its first one.')
    return { head, found: backwards.reverse().flat() }
  }

  /** A used nonce with no transaction to show for it would make a payment that landed look as if it had been replaced. */
  #assertExplained(known: Cursor | undefined, cursor: Cursor, found: Found[]): void {
    for (const name of ['purse', 'signer'] as const) {
      const signed = found.filter(({ nonces }) => nonces.some(({ account }) => account === this.#parts[name].id))
      if (BigInt(known?.[name].nonce ?? 0) + BigInt(signed.length) === BigInt(cursor[name].nonce)) continue
      throw new AgentError(
        'unavailable',
        "The sequencer's accounts do not agree with its blocks. The agent keeps trying.",
      )
    }
  }

  async #measure(spends: Spends): Promise<Json | undefined> {
    const attempt = this.#parts.books.attempt.get()
    if (attempt?.measured === undefined) return undefined
    const action = actionSchema.parse(spends.get(attempt.key).action)
    return action.kind === 'call' ? measure(this.#parts.sequencer, action) : undefined
  }
}

function holdingOf(account: PublicAccount | undefined): Cursor['purse'] {
  return { balance: String(account?.balance ?? 0), nonce: String(account?.nonce ?? 0) }
}

function readable(block: Buffer, height: number): Included[] {
  try {
    return transactionsIn(block)
  } catch (cause) {
    const message = `Block ${height} is not laid out as on LEZ v0.4, so the agent cannot tell what it has paid or been paid.`
    throw new AgentError('unsupported', `${message} The chain may have been upgraded.`, { cause })
  }
}
