import * as z from 'zod'
import { DAY_MS, isoTime } from '../../../base/async/clock.ts'
import { type Address, looksLikeAddress } from '../../../base/values/address.ts'
import type { Caller } from '../../../base/values/caller.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { wholeNumber } from '../../../base/values/schemas.ts'
import { formatBytes } from '../../../base/values/size.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { tenantOf } from '../../../core/gate/authority.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Setting } from '../../../core/gate/settings.ts'
import type { VaultInside } from '../../vault/vault.ts'
import { LEASE_MS, priceOf, type Rate } from '../wire.ts'
import { Holder } from './holder.ts'
import type { Holdings } from './holdings.ts'

export const KEEP_SKILL = 'storage.keep'

const GIB = 2 ** 30
/** Each costs a subscription on the network. */
const MAX_CLIENTS = 256
const DEVICE_KEEPS_MS = 365 * DAY_MS

type Wish = { bytes: number }

/** Lets a person's device keep for each agent that it talks to, unasked and for nothing. */
export function keepForOwnAgents(
  core: Core,
  { channel, vault }: { channel: Channel; vault: VaultInside },
  agents: { has(address: Address): boolean },
): void {
  new Holder(core, channel, vault, {
    mostBytes: (address) => (agents.has(address) ? GIB : 0),
    onRequest(address, holdings) {
      if (agents.has(address)) holdings.promise(address, GIB, core.clock.now() + DEVICE_KEEPS_MS)
    },
  })
}

/** Lets an agent keep for others, once `storage.keep` is on offer. */
export function offerKeeping(core: Core, channel: Channel, vault: VaultInside): void {
  const { clock, config } = core
  const total = quota(core, 'keep_bytes', 'all other agents together', 10 * GIB)
  const each = quota(core, 'keep_bytes_each', 'one other agent', GIB)

  function mostBytes(address: string, books: Holdings): number {
    const others = books.others(address)
    if (!config.offers.get().has(KEEP_SKILL) || others.count >= MAX_CLIENTS) return 0
    return Math.max(0, Math.min(each.get(), total.get() - others.bytes))
  }
  const rate = (): Rate => ({
    price: String(config.offers.get().get(KEEP_SKILL) ?? 0n),
    bytes: Math.max(1, each.get()),
  })
  const { holdings } = new Holder(core, channel, vault, { mostBytes, rate })

  /** Returns the buyer, or throws why it cannot have that room. */
  function admit({ bytes }: Wish, caller: Caller): string {
    const buyer = tenantOf(caller)
    if (buyer === undefined || !looksLikeAddress(buyer)) {
      const advice = 'To have your own files kept, name their keepers in the setting `keepers`.'
      throw new AgentError('invalid_argument', `${KEEP_SKILL} is for other Logos agents to hire. ${advice}`)
    }
    const [least, most] = [holdings.client(buyer)?.used_bytes ?? 0, mostBytes(buyer, holdings)]
    if (bytes > most) throw new AgentError('invalid_argument', `This keeper has room for ${formatBytes(most)} at most.`)
    if (bytes < least) throw new AgentError('invalid_argument', `It holds ${formatBytes(least)} for you already.`)
    return buyer
  }

  core.skills.add({
    name: KEEP_SKILL,
    description:
      "Promises room for another agent's encrypted files and backup. An agent hires it by itself for each of its `keepers`.",
    effect: 'write',
    trustedResult: true,
    resumable: true,
    input: z.strictObject({
      bytes: wholeNumber(1, Number.MAX_SAFE_INTEGER).describe('How much room, in all, for 30 days from now.'),
    }),
    output: () => z.object({ bytes: z.int(), until: z.string() }),
    // The offer is the price of `keep_bytes_each` for one lease. What is left of an earlier promise is taken off.
    price(wish, { caller }) {
      const { bytes = 0, until = 0 } = holdings.client(admit(wish, caller)) ?? {}
      const left = BigInt(bytes) * BigInt(Math.max(0, Math.floor(until - clock.now())))
      return priceOf(rate(), BigInt(wish.bytes) * BigInt(LEASE_MS) - left)
    },
    run(wish, { caller }) {
      const untilMs = clock.now() + LEASE_MS
      holdings.promise(admit(wish, caller), wish.bytes, untilMs)
      return { bytes: wish.bytes, until: isoTime(untilMs) }
    },
  })

  core.checks.push(() => {
    const clients = holdings.clients()
    const used = formatBytes(clients.reduce((sum, { used_bytes }) => sum + used_bytes, 0))
    const detail = `Agents that this one keeps for: ${clients.length}. They use ${used} of ${formatBytes(total.get())}.`
    return clients.length > 0 ? [{ check: 'keeping', state: 'ok', detail }] : []
  })
}

function quota(core: Core, key: string, whom: string, initial: number): Setting<number> {
  return core.settings.define({
    key,
    description: `How much this agent keeps for ${whom}, if ${KEEP_SKILL} is on offer.`,
    schema: wholeNumber(0, Number.MAX_SAFE_INTEGER),
    initial,
    tightens: (next, current) => next < current,
  })
}
