import { firstNonce, type Invoice, noteId } from '../ids.ts'
import { type Destination, feePayersOf, type Holding, type Profile } from '../port.ts'
import type { LezSpend } from './action.ts'
import { type Account, type Books, freeIn } from './books.ts'

export type Plan =
  /** `stages` means that it makes the note from which a public payment will be paid. */
  | { next: 'transfer'; from: Holding; to: Destination; amount: bigint; final: boolean; stages?: boolean }
  | { next: 'program' }
  /** The chain shows that it was made before a restore. */
  | { next: 'done' }
  /** The chain shows that it was begun before a restore, and given up. */
  | { next: 'abandoned' }
  | { next: 'short' }

const MOST_JOINS_COUNTED = 1000

export interface Means {
  books: Books
  profile: Profile
  ownInvoice(label: string): Invoice
}

/** Names the note that takes an account's funds when a transaction from that state of it is taken back. */
export const voidLabel = (account: string, nonce: bigint): string => `void/${account}/${nonce}`

/** The next transaction that `spend` needs, from the books alone. */
export function plan(spend: LezSpend, means: Means): Plan {
  const { action, amount } = spend
  switch (action.kind) {
    case 'shielded': {
      const to = { invoice: action.invoice }
      const from = action.from === undefined ? undefined : means.books.get(action.from)
      if (!from || freeIn(from) < amount) return transfer(means, to, amount, true)
      return unstage(means, from) ?? { next: 'transfer', from, to, amount, final: true }
    }
    case 'stamp':
      return transfer(means, { invoice: action.invoice }, amount, true)
    case 'merge': {
      const [largest, second] = means.books.largestNotes(2)
      return largest && second ? join(means, second, largest) : { next: 'short' }
    }
    case 'public':
      return deshield(means, spend, action.account)
    default: {
      const invoice = stagingInvoice(means, spend)
      const isStaged = means.books.get(noteId(invoice)) !== undefined
      if (isStaged && spend.moves === 0) return { next: 'done' }
      return isStaged || amount === 0n ? prepareSigners(means, spend) : transfer(means, { invoice }, amount, false)
    }
  }
}

/**
 * A public account can be paid, and a program called, any number of times. So their sum first goes to a note of its
 * own, which the spend's key names and the chain creates only once.
 */
function stagingInvoice(means: Means, { key }: LezSpend): Invoice {
  return means.ownInvoice(`stage/${key}`)
}

function deshield(means: Means, spend: LezSpend, account: string): Plan {
  const invoice = stagingInvoice(means, spend)
  const staged = means.books.get(noteId(invoice))
  if (!staged) {
    const to = { invoice }
    const next = transfer(means, to, spend.amount, false)
    return next.next === 'transfer' ? { ...next, stages: next.to === to } : next
  }
  if (staged.balance === spend.amount) {
    return { next: 'transfer', from: staged, to: { id: account, isPublic: true }, amount: spend.amount, final: true }
  }
  const otherUses = [voidLabel(staged.id, firstNonce(staged.id)), unstageLabel(staged.id)]
  const wentElsewhere = otherUses.some((label) => means.books.get(noteId(means.ownInvoice(label))))
  return staged.balance === 0n && !wentElsewhere ? { next: 'done' } : { next: 'abandoned' }
}

const unstageLabel = (note: string): string => `unstage/${note}`

/**
 * After a restore, an empty staging note is all that shows a public payment to have been made. So before such a note
 * serves anything else, its funds move to a note that says so.
 */
function unstage({ books, ownInvoice }: Means, ...notes: Holding[]): Plan | undefined {
  const from = notes.find(({ id }) => books.mayBeStaged(id) && !books.get(id)?.isSetAside)
  return (
    from && {
      next: 'transfer',
      from,
      to: { invoice: ownInvoice(unstageLabel(from.id)) },
      amount: from.balance,
      final: false,
    }
  )
}

/** A program may take all that its signer holds, so the signer and the fee payer hold exactly what was allowed. */
function prepareSigners(means: Means, { action, amount, maxFee }: LezSpend): Plan {
  const { books, profile } = means
  const targets = new Map<string, bigint>()
  if (action.kind === 'call' && action.accounts.includes(profile.signer)) targets.set(profile.signer, amount)
  for (const feePayer of feePayersOf(profile)) targets.set(feePayer, maxFee)
  const signer = books.get(profile.signer)
  // A call that was passed over could take the money that is meant for this one, until its nonce is used up.
  if (signer && amount > 0n && books.passedOverNonce.get() === String(signer.nonce)) {
    return shield(means, signer, signer.balance)
  }
  const levels = [...targets].flatMap(([id, target]) => {
    const holding = books.get(id)
    return holding ? [{ holding, excess: holding.balance - target }] : []
  })
  const over = levels.find(({ excess }) => excess > 0n)
  if (over) return shield(means, over.holding, over.excess)
  const under = levels.find(({ excess }) => excess < 0n)
  if (!under) return { next: 'program' }
  return transfer(means, { id: under.holding.id, isPublic: true }, -under.excess, false, [...targets.keys()])
}

/** A transfer spends one note. If none is large enough, the largest holdings are joined until one is. */
function transfer(means: Means, to: Destination, amount: bigint, final: boolean, spared: string[] = []): Plan {
  const { books, profile } = means
  const partlyFree = books.partlyFreeNotes()
  const covering = books.smallestNoteCovering(amount) ?? partlyFree.find((note) => freeIn(note) >= amount)
  if (covering) return unstage(means, covering) ?? { next: 'transfer', from: covering, to, amount, final }
  const [largest, second] = books.largestNotes(2)
  const publicIds = [profile.deposit, profile.signer, profile.feePayer].filter((id) => !spared.includes(id))
  const [donor] = [second, ...partlyFree, ...publicIds.map((id) => books.get(id))]
    .filter((holding) => holding !== undefined)
    .filter(({ balance }) => balance > 0n)
    .sort((a, b) => Number(freeIn(b) - freeIn(a)))
  if (!donor) return { next: 'short' }
  return largest ? join(means, donor, largest) : shield(means, donor, freeIn(donor))
}

/** How many notes must be joined to the largest before one covers the amount. */
export function joinsFor(books: Books, amount: bigint): number {
  if (books.smallestNoteCovering(amount)) return 0
  const sizes = [...books.largestNotes(MOST_JOINS_COUNTED), ...books.partlyFreeNotes()].map(freeIn)
  let gathered = 0n
  for (const [joins, size] of sizes.sort((a, b) => Number(b - a)).entries()) {
    gathered += size
    if (gathered >= amount) return joins
  }
  return Math.max(1, sizes.length)
}

function join(means: Means, from: Account, into: Holding): Plan {
  const to = { id: into.id, isPublic: false }
  return unstage(means, from, into) ?? { next: 'transfer', from, to, amount: freeIn(from), final: false }
}

function shield(means: Means, from: Holding, amount: bigint): Plan {
  const invoice = means.ownInvoice(`shield/${from.id}/${from.nonce}`)
  return { next: 'transfer', from, to: { invoice }, amount, final: false }
}
