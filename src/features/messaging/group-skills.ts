import * as z from 'zod'
import { SECOND_MS, withTimeout } from '../../base/async/clock.ts'
import { PendingReplies } from '../../base/async/pending-replies.ts'
import { listOf } from '../../base/values/schemas.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Inbox } from './inbox.ts'
import { memberSchema } from './recipient.ts'
import { type GroupResult, groupOutput } from './results.ts'
import { groupIdSchema } from './roster.ts'
import type { Group, Rosters } from './rosters.ts'

/** Someone may be told a group's id before its invitation has arrived, so joining waits this long for one. */
const INVITATION_WAIT_MS = 5 * SECOND_MS

const groupId = groupIdSchema.describe("The group's id.")

const members = listOf(memberSchema, 1000)

export function addGroupSkills(core: Core, channel: Channel, rosters: Rosters, inbox: Inbox): void {
  const { skills, clock } = core
  const invitations = new PendingReplies<string, void>()
  rosters.changed.on(({ id }) => invitations.answer(id))
  const reached = new PendingReplies<string, void>()
  rosters.reachedAll.on((id) => reached.answer(id))

  /** Resolves when the awaited thing happens to the group, or the wait is over. */
  async function waitFor(awaited: typeof reached, id: string, timeoutMs: number, signal: AbortSignal): Promise<void> {
    const limit = { timeoutMs, message: 'The wait is over.', signal }
    await withTimeout(clock, limit, (limited) => awaited.wait(id, limited)).catch(() => signal.throwIfAborted())
  }

  function shownWithReach(group: Group): GroupResult {
    return rosters.isCreator(group) ? { ...shown(group), not_reached: rosters.notReached(group.id) } : shown(group)
  }

  skills.add({
    name: 'messaging.create_group',
    description: 'Creates an encrypted group and invites its members. Only its creator can add or remove members.',
    effect: 'send',
    input: z.strictObject({
      members: members.describe('The addresses to invite.'),
      name: z.string().trim().max(80).default('').describe('What the members see the group as.'),
    }),
    output: groupOutput,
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
    output: groupOutput,
    async run({ group_id }, { signal }) {
      channel.assertStarted()
      if (!rosters.find(group_id)) await waitFor(invitations, group_id, INVITATION_WAIT_MS, signal)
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
    output: groupOutput,
    run: ({ group_id, members }) => shown(rosters.add(group_id, members)),
  })

  skills.add({
    name: 'messaging.remove_members',
    description:
      'Removes members from a group that this agent created. They read nothing new. `not_reached` names the members who have not heard of it yet.',
    effect: 'send',
    input: z.strictObject({ group_id: groupId, members: members.describe('The addresses to remove.') }),
    output: groupOutput,
    async run({ group_id, members }, { signal }) {
      const group = rosters.remove(group_id, members)
      if (rosters.others(group).length > 0) await waitFor(reached, group_id, channel.pace().groupRosterWaitMs, signal)
      return shownWithReach(group)
    },
  })

  skills.add({
    name: 'messaging.leave',
    description: 'Leaves a group or declines its invitation. When its creator leaves, the group ends.',
    effect: 'send',
    input: z.strictObject({ group_id: groupId }),
    output: () => z.object({ group_id: z.string(), status: z.literal('left') }),
    run({ group_id }) {
      rosters.leave(group_id)
      return { group_id, status: 'left' as const }
    },
  })

  skills.add({
    name: 'messaging.groups',
    description: 'Lists the groups that this agent has joined or is invited to.',
    effect: 'read',
    input: z.strictObject({}),
    output: () => z.object({ groups: z.array(groupOutput()) }),
    run: () => ({ groups: rosters.all().map(shownWithReach) }),
  })
}

function shown({ id, name, creator, members, joined }: Group): GroupResult {
  return { group_id: id, status: joined ? 'joined' : 'invited', name, creator, members }
}
