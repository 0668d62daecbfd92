import * as z from 'zod'
import { MINUTE_MS } from '../../base/async/clock.ts'
import { Throttle } from '../../base/async/throttle.ts'
import { type Address, looksLikeAddress, parseAddress } from '../../base/values/address.ts'
import { AgentError } from '../../base/values/errors.ts'
import { formatBytes } from '../../base/values/size.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Groups } from '../messaging/group-port.ts'
import { ADDRESS_ALIASES, atField, nameField, onlyField } from './fields.ts'
import type { Ticket } from './files.ts'
import { ticketSchema } from './remote.ts'
import type { VaultServices } from './skills.ts'

export type SharingPorts = { channel: Pick<Channel, 'send' | 'handle'>; groups?: Groups }

/** Shares that nobody here has asked for yet, from all senders together. */
export const MAX_OFFERS = 1000

const KIND = 'vault.share'
const NOTICE_RATE = { burst: 1, intervalMs: 10 * MINUTE_MS }

/** A share is one file's ticket, sent over the encrypted channel. Nothing is fetched until someone asks for it. */
export function addSharing(
  core: Core,
  { catalogue, folders, versions }: VaultServices,
  { channel, groups }: SharingPorts,
): void {
  const notices = new Throttle(core.clock, NOTICE_RATE)

  function receive(from: Address, { cid, key, size, label, folder }: Ticket): void {
    const isOwner = from === core.config.owner.get()
    if (catalogue.at(cid).some(({ name }) => name !== null)) return
    const isNew = catalogue.add({
      kind: isOwner ? 'shared' : 'offered',
      address: cid,
      cid,
      party: from,
      name: null,
      label,
      size,
      folder,
      key: Buffer.from(key, 'base64'),
      stored_at: Math.floor(core.clock.now()),
      renew_at: null,
    })
    if (!isNew) return
    if (catalogue.totals('offered').files > MAX_OFFERS) catalogue.dropOneOffer()
    core.counters.add('vault_shares_received')
    // Each notice costs a network message, which a stranger must not be able to spend at will.
    if (isOwner || !notices.take()) return
    const bytes = folder?.bytes ?? size
    const text = `${from} shared a ${folder ? 'folder' : 'file'} of ${formatBytes(bytes)}: ${cid}`
    core.notices.emit({ kind: 'share', text, data: { address: cid, from, label, size: bytes } })
  }

  function senderFor(recipient: string): { to: string; send(ticket: Ticket): void } {
    if (!looksLikeAddress(recipient)) {
      if (groups?.has(recipient)) return { to: recipient, send: (ticket) => groups.send(recipient, KIND, ticket) }
      const problem = `"${recipient.slice(0, 80)}" is neither an address (logos1…) nor a group that this agent is in.`
      throw new AgentError('invalid_argument', problem)
    }
    const to = parseAddress(recipient)
    if (to === core.identity.address)
      throw new AgentError('invalid_argument', 'That is the address of this agent itself.')
    return { to, send: (ticket) => void channel.send(to, KIND, ticket) }
  }

  channel.handle(KIND, ticketSchema, ({ from, body }) => receive(from.address, body))
  groups?.handle(KIND, ticketSchema, ({ from, body }) => receive(from, body))

  core.skills.add({
    name: 'storage.share',
    description: 'Lets an agent, a person or a group download one file or folder. A share cannot be taken back.',
    effect: 'send',
    trustedResult: true,
    input: z.strictObject({
      address: nameField,
      recipient: z.string().trim().toLowerCase().describe('An address (logos1…) or a group id.'),
      at: atField,
      only: onlyField,
    }),
    output: () => z.object({ status: z.literal('shared'), address: z.string(), recipient: z.string() }),
    aliases: { ...ADDRESS_ALIASES, to: 'recipient' },
    async run({ recipient, only, ...wanted }, context) {
      const { to, send } = senderFor(recipient)
      const ticket = await folders.ticket(await versions.get(wanted, context.caller), only, context)
      send(ticket)
      return { status: 'shared' as const, address: ticket.cid, recipient: to }
    },
  })
}
