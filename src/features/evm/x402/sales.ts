// A sale over x402, from the claim of its payment to its end. The money is taken first, and goes back if the skill fails.
import type { Address } from 'viem'
import * as z from 'zod'
import { DAY_MS } from '../../../base/async/clock.ts'
import { PendingReplies } from '../../../base/async/pending-replies.ts'
import { jsonColumn, storedAmount, textColumn } from '../../../base/store/rows.ts'
import { USDC } from '../../../base/values/amount.ts'
import type { Caller } from '../../../base/values/caller.ts'
import type { Reply } from '../../../base/values/reply.ts'
import { jsonSchema } from '../../../base/values/schemas.ts'
import { hexSchema } from '../../../networks/evm/values.ts'
import type { EvmPorts } from '../ports.ts'
import { networkOf } from './wire.ts'

const KEEP_MS = 30 * DAY_MS

const MIGRATIONS = [
  `CREATE TABLE x402_sales (
     key TEXT PRIMARY KEY, payer TEXT NOT NULL, skill TEXT NOT NULL, params TEXT NOT NULL, price TEXT NOT NULL,
     digest TEXT, restoration TEXT, state TEXT NOT NULL, created_at INTEGER NOT NULL
   ) STRICT;
   CREATE INDEX x402_sales_open ON x402_sales (payer) WHERE state IN ('settling', 'running');
   CREATE INDEX x402_sales_by_age ON x402_sales (created_at)`,
]
const IS_OPEN = "state IN ('settling', 'running')"

/** `key` is also that of its invoice, of the spend that settles it, and of the job that runs its skill. */
const saleRow = z.object({
  key: z.string(),
  payer: hexSchema,
  skill: z.string(),
  params: jsonColumn(jsonSchema),
  price: storedAmount,
  /** Of the request with its idempotency key, if it had one. */
  digest: z.string().nullable(),
  restoration: z.string().nullable(),
  state: z.enum(['settling', 'running', 'served', 'refunded', 'unpaid']),
})
export type Sale = z.infer<typeof saleRow>

export class Sales {
  readonly #ports: EvmPorts
  readonly #ended = new PendingReplies<string, Sale>()

  constructor(ports: EvmPorts) {
    const { core, spending } = ports
    const { store, background } = core
    this.#ports = ports
    store.migrate('x402_sales', MIGRATIONS)
    core.retention.keep(KEEP_MS, `DELETE FROM x402_sales WHERE created_at < ? AND NOT ${IS_OPEN}`)
    spending.invoicing.arrived.on(({ key, amount }) => this.#afterPayment(key, amount))
    // The money of a settlement that lands is reported before the settlement is.
    spending.changed.on(({ key, state }) => {
      const hasEnded = state !== 'held' && state !== 'pending'
      if (hasEnded && this.find(key)?.state === 'settling') this.#end(key, 'unpaid')
    })
    background.onStart(() => {
      for (const key of store.values(textColumn, `SELECT key FROM x402_sales WHERE ${IS_OPEN}`)) {
        const sale = this.find(key)
        if (sale?.state === 'running') this.#serve(sale)
      }
    })
  }

  callerFor(payer: Address): Caller {
    return { kind: 'peer', address: `${networkOf(this.#ports.rail.chainId())}:${payer}` }
  }

  find(key: string): Sale | undefined {
    return this.#ports.core.store.row(saleRow, 'SELECT * FROM x402_sales WHERE key = ?', key)
  }

  /** The payer of each sale that has not ended. */
  openPayers(): string[] {
    return this.#ports.core.store.values(textColumn, `SELECT payer FROM x402_sales WHERE ${IS_OPEN}`)
  }

  claim(sale: Omit<Sale, 'state' | 'restoration'>): void {
    const { store, clock, restorations } = this.#ports.core
    store.insert('x402_sales', {
      ...sale,
      params: JSON.stringify(sale.params),
      price: String(sale.price),
      restoration: restorations.latest()?.id ?? null,
      state: 'settling',
      created_at: Math.floor(clock.now()),
    })
  }

  /** The sale once it has ended, with its skill's reply if that ran. It goes on when `signal` aborts. */
  async outcome(key: string, signal: AbortSignal): Promise<{ state: Sale['state']; reply?: Reply }> {
    const sale = this.find(key)
    const isOpen = !sale || sale.state === 'settling' || sale.state === 'running'
    const { state } = isOpen ? await this.#ended.wait(key, signal) : sale
    return { state, reply: await this.#ports.core.jobs.outcome(key) }
  }

  #afterPayment(key: string, amount: bigint): void {
    const sale = this.find(key)
    // The buyer was told that it had not paid, and someone has cashed its signature all the same.
    if (sale?.state === 'unpaid') this.#refund(sale)
    if (sale?.state !== 'settling') return
    // A buyer can sign a smaller sum under the same nonce, and cash that first.
    if (amount < sale.price) {
      this.#refund(sale, 'unpaid')
      return
    }
    this.#ports.core.store.run("UPDATE x402_sales SET state = 'running' WHERE key = ?", key)
    this.#serve(sale)
  }

  #serve(sale: Sale): void {
    const { core, spending } = this.#ports
    const { key, payer, skill, params } = sale
    void core.background.run('x402 sale', async () => {
      // The home that was lost may have run it already.
      if (sale.restoration !== (core.restorations.latest()?.id ?? null)) return this.#refund(sale)
      await core.store.durable()
      const reply = await core.gate.invoke(this.callerFor(payer), skill, params, { key })
      if (core.background.signal.aborted) return
      if (!reply.ok) return this.#refund(sale)
      spending.invoicing.keep(key)
      this.#end(key, 'served')
    })
  }

  #refund({ key, payer }: Sale, state: Sale['state'] = 'refunded'): void {
    const { spending, rail } = this.#ports
    spending.invoicing.refund(key, rail.invoiceOf(payer, `refund/${key}`, USDC.symbol))
    this.#end(key, state)
  }

  #end(key: string, state: Sale['state']): void {
    this.#ports.core.store.run("UPDATE x402_sales SET state = ?, params = 'null' WHERE key = ?", state, key)
    const sale = this.find(key)
    if (sale) this.#ended.answer(key, sale)
  }
}
