// What really happened, seen from outside the agents.
import { Ledger } from '../../src/networks/embedded/chain/ledger.ts'
import { hashOf } from '../../src/networks/embedded/chain/rules.ts'
import { sharesOf } from './coalesced.ts'
import type { World } from './world.ts'

/** `sentAtMs` is when it left its wallet, and `atMs` when it landed. A share was paid together with others. */
export type Transfer = {
  from: string
  to: string
  amount: number
  sentAtMs: number
  atMs: number
  isPublic?: boolean
  isShare?: boolean
}

/** Reads the ledger, and knows whose each key and account is. */
export class ChainWitness {
  readonly #world: World
  readonly #submitted = new Map()
  readonly #paidByPrograms: Transfer[] = []
  readonly #ledger: Ledger
  /** When the last transaction that is on its way can land. */
  busyUntilMs = 0

  constructor(world: World) {
    const { local, faults, timeline } = world
    this.#world = world
    this.#ledger = new Ledger(world.networkDir)
    local.chain.fate = (transaction) => {
      const fate = faults.fate()
      this.#submitted.set(hashOf(transaction), { ...transaction, sentAtMs: timeline.now() })
      this.busyUntilMs = Math.max(this.busyUntilMs, timeline.now() + (fate.delayMs ?? local.chain.blockMs))
      timeline.note(
        `transaction ${hashOf(transaction).slice(0, 8)} ${this.#describe(transaction)} ${JSON.stringify(fate)}`,
      )
      return fate
    }
  }

  /** Every transfer from one party to another that is in a block, oldest first. */
  payments(): Transfer[] {
    const ledger = this.#ledger
    return [...this.#submitted]
      .flatMap(([hash, { kind, from, to, amount, sentAtMs }]) => {
        const height = kind === 'transfer' ? ledger.transaction(hash)?.height : undefined
        if (height === undefined || this.#ownerOf(from) === this.#ownerOf(to)) return []
        const atMs = Number(ledger.block(height).readBigUInt64LE(72))
        const isPublic = to.note === undefined
        const transfer = { from: this.#ownerOf(from), to: this.#ownerOf(to), sentAtMs, atMs, isPublic }
        const shares = sharesOf(to.note, Number(amount))
        return shares.map((share) => ({ ...transfer, amount: share, isShare: shares.length > 1 }))
      })
      .concat(this.#paidByPrograms)
      .sort((a, b) => a.atMs - b.atMs)
  }

  /** The till tells of each payment as its block is built. */
  paidByProgram(signer: string, account: string, amount: number) {
    const isThis = ({ instruction }) => instruction && Buffer.from(instruction, 'hex').readUInt32LE() === amount
    const { sentAtMs } = [...this.#submitted.values()].findLast(isThis)
    const [from, to] = [this.#ownerOf({ account: signer }), this.#ownerOf({ account })]
    this.#paidByPrograms.push({ from, to, amount, sentAtMs, atMs: this.#world.timeline.now() })
    this.#world.count('payments by a program')
  }

  holdings(name: string): number {
    const ledger = this.#ledger
    const { npk, deposit, signer, feePayer } = this.#world.profiles[name]
    const notes = new Map(ledger.notes(npk, 0, ledger.height()).map((note) => [note.id, note]))
    const accounts = [deposit, signer, feePayer].map((id) => ledger.account(id))
    return [...notes.values(), ...accounts].reduce((sum, { balance }) => sum + Number(balance), 0)
  }

  #ownerOf({ note, account }): string {
    const holds = ([, profile]) => Object.values(profile).includes(note?.npk ?? account)
    return Object.entries(this.#world.profiles).find(holds)?.[0] ?? 'nobody'
  }

  #describe({ kind, from, to, amount }) {
    return kind === 'transfer' ? `moves ${amount} from ${this.#ownerOf(from)} to ${this.#ownerOf(to)}` : kind
  }
}

/** Sees every message that is published, and every use of a cipher. */
export class WireWitness {
  readonly #world: World
  readonly #payloads: Buffer[] = []
  readonly #encryptions = []

  constructor(world: World) {
    this.#world = world
  }

  published(name: string, topic: string, payload: Uint8Array) {
    const bytes = Buffer.from(payload)
    this.#payloads.push(bytes)
    this.#world.count('network messages')
    this.#world.timeline.note(
      `${name} publishes ${bytes.length} bytes on ${topic}: ${bytes.subarray(-8).toString('hex')}`,
    )
  }

  encrypted(encryption) {
    this.#encryptions.push(encryption)
  }

  /**
   * The keys under which two different ciphertexts reached the network. An MLS key (16 bytes) is for one message, and
   * a topic's key for one message under each nonce. What was sealed and then lost in a crash harms nobody.
   */
  reusedKeys(): string[] {
    const uses = new Map<string, Map<string, unknown>>()
    for (const use of this.#encryptions) {
      const name = use.key.toString('hex') + (use.key.length === 16 ? '' : use.nonce.toString('hex'))
      uses.set(name, (uses.get(name) ?? new Map()).set(use.tag.toString('hex'), use))
    }
    const isReused = (sealed) => sealed.size > 1 && [...sealed.values()].filter((use) => this.#left(use)).length > 1
    return [...uses].flatMap(([name, sealed]) => (isReused(sealed) ? name : []))
  }

  /** A ciphertext has left if it is in a message, or inside another ciphertext that has left. */
  #left({ tag }): boolean {
    if (this.#payloads.some((payload) => payload.includes(tag))) return true
    return this.#encryptions.some((outer) => outer.plaintext.includes(tag) && this.#left(outer))
  }
}
