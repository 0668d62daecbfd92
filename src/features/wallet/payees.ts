import * as z from 'zod'
import { abortable, MINUTE_MS, SECOND_MS, within } from '../../base/async/clock.ts'
import { type Address, looksLikeAddress } from '../../base/values/address.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { noteId, type ShieldedKeys, VIEWING_KEY_BYTES } from '../../networks/logos/wallet/ids.ts'

const ANSWER_WAIT_MS = { local: 30 * SECOND_MS, logos: 3 * MINUTE_MS }
const MAX_REMEMBERED = 10_000

const MIGRATIONS = ['CREATE TABLE payees (address TEXT PRIMARY KEY, npk TEXT NOT NULL, vpk TEXT NOT NULL) STRICT']

const identifierFrame = z.object({ identifier: z.hex().max(64) })
const keysFrame = z.object({ npk: z.hex().length(64), vpk: z.hex().length(VIEWING_KEY_BYTES * 2) }).nullable()

/** Learns other agents' shielded keys over the channel, and tells them which payment is ours. */
export class Payees {
  readonly #core: Core
  readonly #channel: Channel
  readonly #asking = new Set<{ address: Address; resolve(keys: ShieldedKeys | null): void }>()

  constructor(core: Core, channel: Channel, spending: Spending) {
    const { store, background } = core
    store.migrate('payees', MIGRATIONS)
    this.#core = core
    this.#channel = channel

    const announce = (sender: Address, identifier: string): ShieldedKeys => {
      const { npk, vpk } = spending.profile()
      spending.announce(noteId({ npk, vpk, identifier }), { sender, purpose: 'a direct payment' })
      return { npk, vpk }
    }
    channel.handle('wallet.ask', identifierFrame, ({ from, body }) => {
      const answer = (keys: ShieldedKeys | null): unknown =>
        channel.send(from, 'wallet.keys', keys, { expiresAtMs: this.#deadlineMs() })
      if (spending.books.profile.get()) answer(announce(from.address, body.identifier))
      else {
        void background.run('wallet keys', () =>
          spending.ready().then(
            () => answer(announce(from.address, body.identifier)),
            () => answer(null),
          ),
        )
      }
    })
    channel.handle('wallet.paid', identifierFrame, ({ from, body }) => void announce(from.address, body.identifier))
    channel.handle('wallet.keys', keysFrame, ({ from, body }) => {
      const asking = [...this.#asking].filter(({ address }) => address === from.address)
      if (asking.length > 0 && body) {
        store.run('INSERT OR REPLACE INTO payees VALUES (?, ?, ?)', from.address, body.npk, body.vpk)
        store.run('DELETE FROM payees WHERE rowid <= (SELECT max(rowid) FROM payees) - ?', MAX_REMEMBERED)
      }
      for (const { resolve } of asking) resolve(body)
    })
    spending.journal.changed.on(({ state, skill, action, recipient }) => {
      if (state !== 'executed' || skill !== 'wallet.send' || action.kind !== 'shielded') return
      if (looksLikeAddress(recipient))
        channel.send(recipient as Address, 'wallet.paid', { identifier: action.invoice.identifier })
    })
  }

  /** An agent's keys come from its phrase and never change, so one that has answered once can be paid while offline. */
  async keysOf(address: Address, identifier: string, signal: AbortSignal): Promise<ShieldedKeys> {
    const { store, clock, network } = this.#core
    const known = store.get<ShieldedKeys>('SELECT npk, vpk FROM payees WHERE address = ?', address)
    if (known) return known
    const asking = { address, ...Promise.withResolvers<ShieldedKeys | null>() }
    this.#asking.add(asking)
    this.#channel.send(address, 'wallet.ask', { identifier }, { expiresAtMs: this.#deadlineMs() })
    const silent = `${address} did not answer with its receiving keys, so nothing was sent. Check that it is an agent, and that it runs.`
    const answer = within(clock, ANSWER_WAIT_MS[network], abortable(asking.promise, signal), silent)
    const keys = await answer.finally(() => this.#asking.delete(asking))
    if (keys) return keys
    throw new AgentError('unavailable', `${address} has no working wallet, so nothing was sent.`)
  }

  #deadlineMs(): number {
    return this.#core.clock.now() + ANSWER_WAIT_MS[this.#core.network]
  }
}
