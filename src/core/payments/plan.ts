import { firstNonce, type Invoice, noteId } from '../../networks/logos/wallet/ids.ts'
import type { Destination, Holding, Profile } from '../../networks/logos/wallet/port.ts'
import type { Books } from './books.ts'
import type { Entry } from './entry.ts'

export type Plan =
  | { next: 'transfer'; from: Holding; to: Destination; amount: bigint; final: boolean }
  | { next: 'program' }
  /** The chain shows that it was made before a restore. */
  | { next: 'done' }
  | { next: 'short' }

export interface Means {
  books: Books
  profile: Profile
  ownInvoice(label: string): Invoice
}

/** Names the note that takes an account's funds when a transaction from that state of it is taken back. */
export const voidLabel = (account: string, nonce: bigint): string => `void/${account}/${nonce}`

/** The next transaction that `entry` needs, from the books alone. */
export function plan(entry: Entry, means: Means): Plan {
  const { action, amount } = entry
  switch (action.kind) {
    case 'shielded':
    case 'stamp':
      return spend(means, { invoice: action.invoice }, amount, true)
    case 'public':
      return deshield(means, entry, action.account)
    default: {
      const invoice = stagingInvoice(means, entry)
      const isStaged = means.books.get(noteId(invoice)) !== undefined
      if (isStaged && entry.moves === 0) return { next: 'done' }
      return isStaged || amount === 0n ? prepareSigners(means, entry) : spend(means, { invoice }, amount, false)
    }
  }
}

/**
 * A public account can be paid, and a program called, any number of times. So their sum first goes to a note of its
 * own, which the entry's key names and the chain creates only once.
 */
function stagingInvoice(means: Means, { key }: Entry): Invoice {
  return means.ownInvoice(`stage/${key}`)
}

function deshield(means: Means, entry: Entry, account: string): Plan {
  const invoice = stagingInvoice(means, entry)
  const staged = means.books.get(noteId(invoice))
  if (!staged) return spend(means, { invoice }, entry.amount, false)
  if (staged.balance === entry.amount) {
    return { next: 'transfer', from: staged, to: { id: account, isPublic: true }, amount: entry.amount, final: true }
  }
  const voided = means.books.get(noteId(means.ownInvoice(voidLabel(staged.id, firstNonce(staged.id)))))
  return staged.balance === 0n && !voided ? { next: 'done' } : { next: 'short' }
}

/** A program may take all that its signer holds, so the signer and the fee payer hold exactly what was allowed. */
function prepareSigners(means: Means, { action, amount, maxFee }: Entry): Plan {
  const { books, profile } = means
  const targets = new Map<string, bigint>()
  if (action.kind === 'call' && action.accounts.includes(profile.signer)) targets.set(profile.signer, amount)
  if (profile.dialect === '0.5') targets.set(profile.feePayer, maxFee)
  const levels = [...targets].flatMap(([id, target]) => {
    const holding = books.get(id)
    return holding ? [{ holding, excess: holding.balance - target }] : []
  })
  const over = levels.find(({ excess }) => excess > 0n)
  if (over) return shield(means, over.holding, over.excess)
  const under = levels.find(({ excess }) => excess < 0n)
  if (!under) return { next: 'program' }
  return spend(means, { id: under.holding.id, isPublic: true }, -under.excess, false, [...targets.keys()])
}

/** A transfer spends one note. If none is large enough, the largest holdings are joined until one is. */
function spend(means: Means, to: Destination, amount: bigint, final: boolean, spared: string[] = []): Plan {
  const { books, profile } = means
  const covering = books.smallestNoteCovering(amount)
  if (covering) return { next: 'transfer', from: covering, to, amount, final }
  const [largest, second] = books.twoLargestNotes()
  const publicIds = [profile.deposit, profile.signer, profile.feePayer].filter((id) => !spared.includes(id))
  const [donor] = [second, ...publicIds.map((id) => books.get(id))]
    .filter((holding) => holding !== undefined)
    .filter(({ balance }) => balance > 0n)
    .sort((a, b) => Number(b.balance - a.balance))
  if (!donor) return { next: 'short' }
  if (!largest) return shield(means, donor, donor.balance)
  return { next: 'transfer', from: donor, to: { id: largest.id, isPublic: false }, amount: donor.balance, final: false }
}

function shield(means: Means, from: Holding, amount: bigint): Plan {
  const invoice = means.ownInvoice(`shield/${from.id}/${from.nonce}`)
  return { next: 'transfer', from, to: { invoice }, amount, final: false }
}
