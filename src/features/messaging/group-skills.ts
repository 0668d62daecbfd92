import * as z from 'zod'
import { abortable, SECOND_MS } from '../../base/async/clock.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { listOf } from '../../base/values/schemas.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Inbox } from './inbox.ts'
import { memberSchema } from './recipient.ts'
import { type Group, groupIdSchema, type Rosters } from './rosters.ts'

/** People pass an id on faster than the invitation travels. */
const INVITATION_WAIT_MS = 5 * SECOND_MS

const groupId = groupIdSchema.describe("The group's id.")

const members = listOf(memberSchema, 1000)

export function addGroupSkills(core: Core, channel: Channel, rosters: Rosters, inbox: Inbox): void {
  const { skills } = core

  skills.add({
    name: 'messaging.create_group',
    description: 'Creates an encrypted group and invites its members. Only its creator can add or remove members.',
    effect: 'send',
    input: z.strictObject({
      members: members.describe('The addresses to invite.'),
      name: z.string().trim().max(80).default('').describe('What the members see the group as.'),
    }),
    run({ members, name }) {
      channel.assertStarted()
      return shown(rosters.create(name, members))
    },
  })

  skills.add({
    name: 'messaging.join',
    description: 'Accepts an invitation to a group. Messages sent since the invitation then appear in the inbox.',
    effect: 'send',
    resumable: true,
    input: z.strictObject({ group_id: groupId }),
    async run({ group_id }, { signal }) {
      channel.assertStarted()
      if (!rosters.find(group_id)) await invitation(core, rosters, group_id, signal)
      const group = rosters.join(group_id)
      inbox.addContact(group.creator)
      return shown(group)
    },
  })

  skills.add({
    name: 'messaging.add_members',
    description: 'Invites more members to a group that this agent created. They see no earlier message.',
    effect: 'send',
    resumable: true,
    input: z.strictObject({ group_id: groupId, members: members.describe('The addresses to invite.') }),
    run: ({ group_id, members }) => shown(rosters.add(group_id, members)),
  })

  skills.add({
    name: 'messaging.remove_members',
    description: 'Removes members from a group that this agent created. They read nothing new.',
    effect: 'send',
    input: z.strictObject({ group_id: groupId, members: members.describe('The addresses to remove.') }),
    run: ({ group_id, members }) => shown(rosters.remove(group_id, members)),
  })

  skills.add({
    name: 'messaging.leave',
    description: 'Leaves a group or declines its invitation. When its creator leaves, the group ends.',
    effect: 'send',
    input: z.strictObject({ group_id: groupId }),
    run({ group_id }) {
      rosters.leave(group_id)
      return { group_id, status: 'left' }
    },
  })

  skills.add({
    name: 'messaging.groups',
    description: 'Lists the groups that this agent has joined or is invited to.',
    effect: 'read',
    input: z.strictObject({}),
    run: () => ({ groups: rosters.all().map(shown) }),
  })
}

function shown({ id, name, creator, members, joined }: Group): JsonObject {
  return { group_id: id, status: joined ? 'joined' : 'invited', name, creator, members }
}

/** Resolves when the invitation comes, or the wait is over. */
async function invitation({ clock }: Core, rosters: Rosters, id: string, signal: AbortSignal): Promise<void> {
  const { promise, resolve } = Promise.withResolvers<void>()
  const cancels = [
    rosters.changed.on((group) => group.id === id && resolve()),
    clock.after(INVITATION_WAIT_MS, resolve),
  ]
  await abortable(promise, signal).finally(() => {
    for (const cancel of cancels) cancel()
  })
}
