import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import type { Address } from '../../base/values/address.ts'
import { MAX_ARGUMENT_BYTES } from '../../base/values/json.ts'
import { addressSchema, wholeNumber } from '../../base/values/schemas.ts'
import type { Channel } from '../../core/channel/channel.ts'
import { MlsQueue } from '../../core/channel/mls-queue.ts'
import type { Core } from '../../core/gate/core.ts'
import { GroupKeys } from './group-keys.ts'
import type { Groups } from './group-port.ts'
import { GroupReceiver } from './group-receiver.ts'
import { GroupSender } from './group-sender.ts'
import { addGroupSkills } from './group-skills.ts'
import { Inbox } from './inbox.ts'
import { recipientSchema } from './recipient.ts'
import { messagePageOutput } from './results.ts'
import { groupIdSchema } from './roster.ts'
import { RosterChecks } from './roster-checks.ts'
import { Rosters } from './rosters.ts'
import type { Pool } from './table-size-limit.ts'

const TEXT = 'chat.text'
const textSchema = z.string().max(MAX_ARGUMENT_BYTES)
const frameSchema = z.object({ id: z.uuid(), text: textSchema })
const position = wholeNumber(0, Number.MAX_SAFE_INTEGER).optional()

/** The `messaging.*` skills, for an agent's home or a person's. */
export function addMessaging(core: Core, channel: Channel): { groups: Groups } {
  const inbox = new Inbox(core)
  const groups = addGroups(core, channel, inbox)
  channel.handle(TEXT, frameSchema, ({ from, body }) => inbox.add(body.id, from.address, body.text))
  groups.handle(TEXT, frameSchema, ({ group, from, body }) => inbox.add(body.id, from, body.text, group))

  core.skills.add({
    name: 'messaging.send',
    description: 'Sends an encrypted message to an address or a group. It is retried for 7 days, and arrives once.',
    effect: 'send',
    trustedResult: true,
    aliases: { to: 'recipient', group_id: 'recipient', text: 'message' },
    input: z.strictObject({
      recipient: recipientSchema.describe("An agent's or a person's address, or a group's id."),
      message: textSchema.describe('The text.'),
    }),
    output: () => z.object({ message_id: z.string(), status: z.literal('queued') }),
    run({ recipient, message }) {
      channel.assertStarted()
      const frame = { id: randomUUID(), text: message }
      if ('group' in recipient) groups.send(recipient.group, TEXT, frame)
      else {
        inbox.addContact(recipient.address)
        if (recipient.address === core.identity.address) inbox.add(frame.id, recipient.address, message)
        else channel.send(recipient.address, TEXT, frame)
      }
      return { message_id: frame.id, status: 'queued' as const }
    },
  })

  channel.settled.on(({ to, kind, outcome }) => {
    if (kind !== TEXT || outcome !== 'expired') return
    const text = `A message to ${to} was given up: its delivery was never confirmed.`
    core.notices.emit({ kind: 'message_expired', text, data: { recipient: to } })
  })

  core.skills.add({
    name: 'messaging.inbox',
    description: 'Lists received messages, oldest first: the latest page, or the page before or after a position.',
    effect: 'read',
    input: z.strictObject({
      limit: wholeNumber(1, 1000).default(100).describe('The most messages to return.'),
      before: position.describe('Only messages before this position.'),
      after: position.describe('The messages that follow this position. 0 starts at the oldest.'),
      from: addressSchema.optional().describe('Only messages from this address.'),
      group_id: groupIdSchema.optional().describe('Only messages to this group.'),
    }),
    output: messagePageOutput,
    run: (query) => inbox.page(query),
  })

  return { groups }
}

function addGroups(core: Core, channel: Channel, inbox: Inbox): Groups {
  const poolOf = (address: Address): Pool => inbox.poolOf(address)
  const mlsQueue = new MlsQueue(core)
  const rosters = new Rosters(core, channel, poolOf)
  const keys = new GroupKeys(core, channel, rosters, mlsQueue)
  const parts = { core, channel, rosters, checks: new RosterChecks(core, channel, rosters), keys, mlsQueue }
  const sender = new GroupSender(parts)
  const receiver = new GroupReceiver({ ...parts, sender, poolOf })
  core.background.onStop(() => mlsQueue.finish())
  addGroupSkills(core, channel, rosters, inbox)
  return {
    has: (group) => rosters.find(group)?.joined ?? false,
    send: (group, kind, body) => sender.send(group, kind, body),
    handle: (kind, schema, handler) => receiver.handlers.add(kind, schema, handler),
  }
}
