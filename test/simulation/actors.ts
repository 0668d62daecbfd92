// The same people, faults and invariants on LEZ v0.4, where every payment is a public one.
import { Ledger } from '../../src/networks/embedded/chain/ledger.ts'
import { transactionsIn } from '../../src/networks/logos/wallet/actors/block.ts'
import { transferIn } from '../../src/networks/logos/wallet/actors/transaction.ts'
import { fromHex, parseId } from '../../src/networks/logos/wallet/ids.ts'
import type { Machine } from './machine.ts'
import { TILL } from './till.ts'
import type { Transfer } from './witnesses.ts'
import type { World } from './world.ts'

export async function actorProfileOf(agent: Machine) {
  const { public_account, signer, initial_key } = await agent.ask('wallet.address')
  return { deposit: parseId(public_account), signer: parseId(signer), key: initial_key }
}

/** Reads the blocks, and knows whose each account is. */
export class ActorWitness {
  /** When the last transaction that is on its way can land. */
  busyUntilMs = 0
  readonly #world: World
  readonly #ledger: Ledger
  /** By each transaction's hash. */
  readonly #sentAtMs = new Map<string, number>()

  constructor(world: World) {
    const { local, faults, timeline } = world
    this.#world = world
    this.#ledger = new Ledger(world.networkDir)
    local.chain.fate = ({ hash }) => {
      const fate = faults.fate()
      if (!this.#sentAtMs.has(hash)) this.#sentAtMs.set(hash, timeline.now())
      this.busyUntilMs = Math.max(this.busyUntilMs, timeline.now() + (fate.delayMs ?? local.chain.blockMs))
      timeline.note(`transaction ${hash.slice(0, 8)} ${JSON.stringify(fate)}`)
      return fate
    }
  }

  /** Every payment from one agent to another that a block holds and that succeeded, oldest first. */
  payments(): Transfer[] {
    const heights = [...this.#sentAtMs.keys()].flatMap((hash) => this.#ledger.transaction(hash)?.height ?? [])
    return [...new Set(heights)]
      .sort((a, b) => a - b)
      .flatMap((height) => {
        const block = this.#ledger.block(height)
        const atMs = Number(block.readBigUInt64LE(72))
        return transactionsIn(block).flatMap(({ hash, call, succeeded }) => {
          const sentAtMs = this.#sentAtMs.get(hash)
          const moved = succeeded && sentAtMs !== undefined && (transferIn(call) ?? paidByTill(call))
          if (!moved) return []
          const [from, to] = [moved.from, moved.to].map((account) => this.#ownerOf(account))
          return from === to ? [] : { from, to, amount: Number(moved.amount), sentAtMs, atMs }
        })
      })
  }

  paidByProgram() {
    this.#world.count('payments by a program')
  }

  holdings(name: string): number {
    const { deposit, signer } = this.#world.profiles[name]
    return Number(this.#ledger.account(deposit).balance + this.#ledger.account(signer).balance)
  }

  #ownerOf(account: string): string {
    return Object.entries(this.#world.profiles).find(([, own]) => Object.values(own).includes(account))?.[0] ?? 'nobody'
  }
}

function paidByTill({ root, actors, data }) {
  if (root.program !== TILL) return undefined
  const to = actors.find(({ account }) => account !== root.account).account
  return { from: root.account, to, amount: fromHex(data).readUInt32LE() }
}
