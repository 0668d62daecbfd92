import { sumOf } from '../../../../base/values/amount.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import { ChainReset, type Spends } from '../../../rail.ts'
import { fromHex, type Id, publicName } from '../ids.ts'
import { chainNameOf } from '../public/chain-name.ts'
import type { BlockHeader, PublicAccount } from '../sequencer.ts'
import type { Reading } from './books.ts'
import { holdingIn, isFungibleDefinition, type SignedTransfer, transfersIn } from './layout.ts'
import { type Parts, tokenInvoiceSchema } from './parts.ts'

/** Reads the holding, and explains each change of it from the blocks. */
export class TokenObserver {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  async isAnotherChain(): Promise<boolean> {
    const known = this.#parts.books.reading.get()?.head
    return known !== undefined && (await this.#parts.sequencer.header(known.height))?.hash !== known.hash
  }

  async look(spends: Spends): Promise<void> {
    const { store, sequencer, books, token, keysOn, restoration } = this.#parts
    const before = books.reading.get()
    const chain = before?.chain ?? (await chainNameOf(sequencer))
    const { holding } = keysOn(chain)
    const { head, account } = await this.#readHolding(holding)
    if (head.hash === before?.head.hash && before.restoration === restoration()) return
    if (await this.isAnotherChain()) {
      throw new ChainReset(
        `${token.symbol} cannot be spent after a chain reset. If it is the right sequencer, \`agent call wallet.rescan\` starts over.`,
      )
    }
    const program = before?.program ?? (await this.#findProgram())
    const held = holdingIn(account, program)
    const [balance, nonce] = [String(held?.balance ?? 0), String(account.nonce)]
    const hasChanged = balance !== (before?.balance ?? '0') || (account.nonce > 1n && nonce !== before?.nonce)
    const first = (before?.head.height ?? 0) + 1
    const transfers = hasChanged ? await this.#transfers(program, holding, first, head.height) : []
    const reading = { head, chain, program, isOpen: held !== undefined, balance, nonce, restoration: restoration() }
    store.atomically(() => {
      books.reading.set({ ...reading, lossAfterSpend: before?.lossAfterSpend ?? 0 })
      this.#explain(holding, transfers, BigInt(balance) - BigInt(before?.balance ?? 0), spends)
      this.#endOvertakenAttempt(reading)
    })
  }

  async #readHolding(holding: Id): Promise<{ head: BlockHeader; account: PublicAccount }> {
    const { sequencer } = this.#parts
    for (;;) {
      const height = await sequencer.height()
      const account = await sequencer.account(holding)
      if ((await sequencer.height()) !== height) continue
      const head = await sequencer.header(height)
      if (head) return { head, account }
      throw new AgentError('unavailable', 'The sequencer has no blocks yet. Wait for its first one.')
    }
  }

  async #findProgram(): Promise<Id> {
    const { sequencer, token } = this.#parts
    const [{ token: program }, definition] = await Promise.all([
      sequencer.programs(),
      sequencer.account(token.definition),
    ])
    // Only LEZ v0.2 gives each account an owner.
    if (!program || definition.owner === undefined) {
      throw new AgentError(
        'unsupported',
        `${token.symbol} needs the token program of LEZ v0.2, and this is another chain.`,
      )
    }
    if (isFungibleDefinition(definition, program)) return program
    throw new AgentError(
      'not_found',
      `${publicName(token.definition)} defines no fungible token on this chain. Check ${token.symbol} in lez_tokens.`,
    )
  }

  /** Oldest first. This chain includes no call that its program refuses, so each of them moved its amount. */
  async #transfers(program: Id, holding: Id, first: number, last: number): Promise<SignedTransfer[]> {
    const { sequencer } = this.#parts
    const found: SignedTransfer[] = []
    for await (const block of sequencer.blocksBackwards(first, last)) {
      if (!block.includes(fromHex(holding))) continue
      const height = Number(block.readBigUInt64LE())
      for (const transfer of transfersIn(block, program, holding).reverse()) {
        if (transfer.amount > 0n && (await sequencer.heightOf(transfer.hash)) === height) found.push(transfer)
      }
    }
    return found.reverse()
  }

  #explain(holding: Id, transfers: SignedTransfer[], change: bigint, spends: Spends): void {
    const { books, emit } = this.#parts
    const attempt = books.attempt.get()
    const spend = attempt && spends.get(attempt.key)
    const payee = spend && tokenInvoiceSchema.parse(spend.action).holding
    // A lost home may have used the same key for another payee or amount.
    const isAttempt = ({ from, to, amount, reference }: SignedTransfer): boolean =>
      from === holding && reference === attempt?.reference && to === payee && amount === spend?.amount
    const isUnrecorded = (transfer: SignedTransfer): boolean => transfer.from === holding && !isAttempt(transfer)
    // A mint, a shielded sender and another program all change the balance with no transfer that can be read.
    const rest = change - sumOf(transfers.map(({ from, amount }) => (from === holding ? -amount : amount)))
    const lost = sumOf(transfers.filter(isUnrecorded).map(({ amount }) => amount)) + (rest < 0n ? -rest : 0n)

    for (const transfer of transfers) {
      const { from, to, amount, reference, hash } = transfer
      if (from !== holding) {
        this.#receive(transfer)
        continue
      }
      if (reference) books.record('out', reference, to, amount)
      if (!attempt || !isAttempt(transfer) || !books.attempt.get()) continue
      books.attempt.set(undefined)
      emit({ type: 'landed', key: attempt.key, cost: { amount, fee: 0n }, txHash: hash })
    }
    if (rest > 0n) emit({ type: 'income', income: { amount: rest, description: 'tokens received', isWhole: true } })
    const reading = books.reading.get()
    if (lost === 0n || !reading) return
    books.reading.set({ ...reading, lossAfterSpend: spends.lastId() })
    emit({ type: 'loss', amount: lost })
  }

  /** Anyone can copy a reference from the chain. Only one who was given the invoice can sign with its marker. */
  #receive({ from, amount, reference: named, signers }: SignedTransfer): void {
    const { books, emit } = this.#parts
    const reference = named && signers.includes(named) && !books.find('in', named) ? named : undefined
    if (reference) books.record('in', reference, from, amount)
    // An agent that pays says so afterwards, and its address then takes the place of the sender.
    const sender = reference ? undefined : publicName(from)
    const description = `tokens from ${publicName(from)}`
    emit({ type: 'income', income: { amount, from: sender, description, reference, isWhole: true } })
  }

  /** If it was not taken back, a lost home has used its nonce, and the spend is sent anew. */
  #endOvertakenAttempt({ nonce }: Pick<Reading, 'nonce'>): void {
    const { books, emit } = this.#parts
    const attempt = books.attempt.get()
    if (!attempt || BigInt(nonce) <= BigInt(attempt.nonce)) return
    books.attempt.set(undefined)
    const reason = 'The chain never included it, and now it cannot. Nothing was paid.'
    if (attempt.takeBack) emit({ type: 'dropped', key: attempt.key, reason })
  }
}
