// The same people, faults and invariants, with a token of LEZ v0.2 in place of LEZ.
import { Ledger } from '../../src/networks/embedded/chain/ledger.ts'
import { fromHex, parseId, publicName, sha256 } from '../../src/networks/logos/wallet/ids.ts'
import { accountOf } from '../../src/networks/logos/wallet/public/transaction.ts'
import { Sequencer } from '../../src/networks/logos/wallet/sequencer.ts'
import { holdingIn, transfersIn } from '../../src/networks/logos/wallet/tokens/layout.ts'
import { issueToken } from '../support/token-issuer.ts'
import { LIMITS, NOTES } from './homes.ts'
import type { Machine } from './machine.ts'
import { tradesOf } from './trades.ts'
import type { Transfer } from './witnesses.ts'
import type { World } from './world.ts'

const ISSUER_KEYS = ['definition', 'supply'].map((name) => fromHex(sha256(`simulation/${name}`)))

export class TokenStage {
  readonly asset = 'ACORN'
  readonly maxPrice = '1 ACORN'
  readonly skills = { balance: 'token.balance', send: 'token.send' }
  /** When the last transaction that is on its way can land. */
  busyUntilMs = 0
  readonly #world: World
  readonly #ledger: Ledger
  /** By agent's name. */
  readonly #holdings: Record<string, string> = {}
  /** By its hash, each transaction that was signed for the token program. */
  readonly #submitted = new Map<string, { wire: Buffer; sentAtMs: number }>()
  #program: string

  constructor(world: World) {
    const { local, faults, timeline } = world
    this.#world = world
    this.#ledger = new Ledger(world.networkDir)
    local.chain.fate = ({ hash, wire }) => {
      const fate = faults.fate()
      if (wire && !this.#submitted.has(hash))
        this.#submitted.set(hash, { wire: fromHex(wire), sentAtMs: timeline.now() })
      this.busyUntilMs = Math.max(this.busyUntilMs, timeline.now() + (fate.delayMs ?? local.chain.blockMs))
      timeline.note(`transaction ${hash?.slice(0, 8)} ${JSON.stringify(fate)}`)
      return fate
    }
  }

  equip({ name }: Machine, { settings }) {
    settings.apply({
      lez_tokens: `ACORN=${publicName(accountOf(ISSUER_KEYS[0]))}:2`,
      asset_limits: { ACORN: { per_tx: LIMITS.per_tx_limit, per_period: LIMITS.per_period_limit } },
    })
    settings.apply({ acorn_prices: Object.fromEntries(tradesOf(name).map(({ skill, price }) => [skill, price])) })
  }

  /** Defines the token, and funds the agents. */
  async begin() {
    const { agents, local, timeline } = this.#world
    const issuer = await issueToken(new Sequencer(local.chain.sequencer), () => timeline.sleep(100), ISSUER_KEYS)
    this.#program = issuer.program
    for (const agent of agents) {
      const holding = parseId((await agent.ask('wallet.balance')).holding)
      await issuer.pay({ holding }, BigInt(NOTES.reduce((a, b) => a + b)))
      this.#holdings[agent.name] = holding
    }
    this.#submitted.clear()
    for (const agent of agents) await agent.ask('wallet.balance')
  }

  /** An address stays one, so that the agent asks its payee for the holding. */
  recipientFor({ name, address }: Machine, given: string): string {
    return given === address ? address : publicName(this.#holdings[name])
  }

  payments(): Transfer[] {
    const nameOf = (id) => Object.keys(this.#holdings).find((name) => this.#holdings[name] === id) ?? 'nobody'
    const landed = [...this.#submitted].flatMap(([hash, { wire, sentAtMs }]) => {
      const height = this.#ledger.transaction(hash)?.height
      if (height === undefined) return []
      const atMs = Number(this.#ledger.block(height).readBigUInt64LE(72))
      return Object.values(this.#holdings)
        .flatMap((holding) => transfersIn(wire, this.#program, holding).filter(({ from }) => from === holding))
        .map(({ from, to, amount }) => ({ from: nameOf(from), to: nameOf(to), amount: Number(amount), sentAtMs, atMs }))
    })
    return landed.sort((a, b) => a.atMs - b.atMs)
  }

  holdings(name: string): number {
    return Number(holdingIn(this.#ledger.account(this.#holdings[name]), this.#program).balance)
  }
}
