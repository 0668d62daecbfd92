// The same people, faults and invariants, with USDC on an EVM chain in place of LEZ.
import { keccak256 } from 'viem'
import { SECOND_MS } from '../../src/base/async/clock.ts'
import { AgentError } from '../../src/base/values/errors.ts'
import { transfersIn } from '../../src/networks/evm/token-logs.ts'
import { ETHER, GWEI, lower, TOKEN } from '../support/evm/chain-tools.ts'
import { StandInChain } from '../support/evm/stand-in.ts'
import { LIMITS, NOTES } from './homes.ts'
import type { Machine } from './machine.ts'
import type { Random } from './random.ts'
import { tradesOf } from './trades.ts'
import type { Transfer } from './witnesses.ts'
import type { World } from './world.ts'

const CONFIRMATIONS = 3
const TROUBLE_MS = 40 * SECOND_MS

export class EvmStage {
  readonly asset = 'USDC'
  readonly maxPrice = '0.0001 USDC'
  readonly skills = { balance: 'evm.balance', send: 'evm.send' }
  /** When the last transaction that is on its way can reach the chain. */
  #arrivesByMs = 0
  readonly #world: World
  readonly #random: Random
  readonly #chain: StandInChain
  /** By agent's name. */
  readonly #addresses: Record<string, string> = {}
  readonly #sentAtMs = new Map<string, number>()

  constructor(world: World, random: Random) {
    this.#world = world
    this.#random = random
    this.#chain = new StandInChain(world.timeline.now)
    this.#chain.automine = false
  }

  /** What an agent is started with. `callOut` is its way out of the process, with all that can happen there. */
  optionsFor(callOut) {
    const rpc = (method: string, params) => {
      const isSend = method === 'eth_sendRawTransaction'
      const call = { module: 'sequencer', method: isSend ? 'transfer_evm' : 'read' }
      return callOut(call, () => (isSend ? this.#submit(params[0]) : this.#chain.rpc(method, params)))
    }
    return { connection: { localDir: 'unused', evmRpc: 'http://127.0.0.1:1' }, evm: { rpc, pollMs: 200 } }
  }

  equip({ name }: Machine, core) {
    core.settings.apply({
      evm_tokens: `USDC=${TOKEN}`,
      evm_confirmations: CONFIRMATIONS,
      evm_max_fee: '0.01 ETH',
      asset_limits: {
        USDC: { per_tx: LIMITS.per_tx_limit, per_period: LIMITS.per_period_limit },
        ETH: { per_tx: '1 ETH' },
      },
      usdc_prices: Object.fromEntries(tradesOf(name).map(({ skill, price }) => [skill, price])),
    })
  }

  /** Funds the agents, and sets the chain going. */
  async begin() {
    const { agents, timeline } = this.#world
    const { pick, between, chance } = this.#random
    for (const agent of agents) {
      const address = lower((await agent.ask('evm.address')).address)
      this.#addresses[agent.name] = address
      this.#chain.grant(`ether ${address}`, ETHER)
      this.#chain.grant(`token ${address}`, BigInt(NOTES.reduce((a, b) => a + b)))
    }
    for (let blocks = 0; blocks < CONFIRMATIONS; blocks++) this.#chain.mine()
    for (const agent of agents) await agent.ask('evm.balance')
    const [blockMs, reorganisations] = [pick([500, 2000]), pick([0, 0.1, 0.3])]
    const calmAtMs = timeline.now() + TROUBLE_MS
    const nextBlock = () => {
      const isCalm = timeline.now() > calmAtMs
      if (!isCalm && chance(reorganisations)) this.#reorganise()
      this.#chain.mine()
      timeline.after(isCalm ? 4 * SECOND_MS : blockMs, nextBlock)
    }
    this.#chain.mine()
    timeline.after(blockMs, nextBlock)
    if (!chance(0.3)) return
    timeline.after(between(0, TROUBLE_MS / 2), () => {
      this.#chain.baseFee = pick([4n, 50n]) * GWEI
      this.#world.count('spikes of the base fee')
      timeline.after(between(1000, TROUBLE_MS / 2), () => Object.assign(this.#chain, { baseFee: GWEI }))
    })
  }

  recipientFor({ name }: Machine): string {
    return this.#addresses[name]
  }

  get busyUntilMs(): number {
    const { pool, blocks } = this.#chain
    const isBusy = pool.length > 0 || blocks.slice(-CONFIRMATIONS).some(({ transactions }) => transactions.length > 0)
    return isBusy ? Infinity : this.#arrivesByMs
  }

  payments(): Transfer[] {
    const nameOf = (address) => Object.keys(this.#addresses).find((name) => this.#addresses[name] === address)
    return this.#chain.blocks.flatMap(({ transactions, atMs }) =>
      transactions.flatMap(({ hash, receipt }) =>
        transfersIn(receipt.logs).map(({ from, to, amount }) => {
          return {
            from: nameOf(from),
            to: nameOf(to),
            amount: Number(amount),
            sentAtMs: this.#sentAtMs.get(hash),
            atMs,
          }
        }),
      ),
    )
  }

  holdings(name: string): number {
    return Number(this.#chain.read(`token ${this.#addresses[name]}`))
  }

  /** The other invariants look at USDC. Every fee must be in the books too. */
  async checkFees() {
    for (const agent of this.#world.agents) {
      const held = this.#chain.read(`ether ${this.#addresses[agent.name]}`)
      const [{ available }] = (await agent.ask('evm.balance')).balances
      let sum = 0n
      for (const line of (await agent.call('wallet.history', { limit: 1000 })).result.transactions) {
        if (line.fee_asset === 'ETH') sum -= BigInt(line.fee)
        if (line.asset === 'ETH') sum += line.direction === 'in' ? BigInt(line.amount) : -BigInt(line.amount)
      }
      if (BigInt(available) === held && sum === held) continue
      this.#world.violate('conservation', `${agent.name} holds ${held} wei, and its books say ${available} and ${sum}.`)
    }
  }

  async #submit(signed) {
    const { faults, timeline } = this.#world
    const hash = keccak256(signed)
    const { drop, loseReply, delayMs } = faults.fate()
    const deliver = () => this.#chain.rpc('eth_sendRawTransaction', [signed])
    timeline.note(`transaction ${hash.slice(0, 10)} ${JSON.stringify({ drop, loseReply, delayMs })}`)
    if (!this.#sentAtMs.has(hash)) this.#sentAtMs.set(hash, timeline.now())
    if (!drop && delayMs) {
      this.#arrivesByMs = Math.max(this.#arrivesByMs, timeline.now() + delayMs)
      timeline.after(delayMs, () => deliver().catch(() => {}))
    }
    if (!drop && !delayMs) await deliver()
    if (loseReply) throw new AgentError('unavailable', 'The reply was lost.')
    return hash
  }

  /** Never as deep as a confirmed block. What it undoes may wait for a block again, or be forgotten. */
  #reorganise() {
    const { between, chance } = this.#random
    const undone = this.#chain.reorganise(between(1, CONFIRMATIONS - 1))
    if (undone.length === 0) return
    this.#world.count('transactions undone', undone.length)
    this.#world.timeline.note(`a reorganisation undoes ${undone.map(({ hash }) => hash.slice(0, 10))}`)
    if (chance(0.5)) this.#chain.pool.push(...undone)
  }
}
