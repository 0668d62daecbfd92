import * as z from 'zod'
import { abortable, isoTime, SECOND_MS } from '../../../base/async/clock.ts'
import { secondsSchema } from '../../../base/values/duration.ts'
import { addressSchema, amountSchema, jsonObjectSchema, jsonSchema, wholeNumber } from '../../../base/values/schemas.ts'
import { isOutsider } from '../../../core/gate/authority.ts'
import type { Core } from '../../../core/gate/core.ts'
import { type PeerRecords, peerRecordSchema } from '../peers/peer-records.ts'
import { offerSchema } from '../protocol/card.ts'
import { labelSchema, type TaskSettings } from '../settings.ts'
import type { Discovery } from './discovery.ts'
import type { OwnCard } from './own-card.ts'

export function discoveryResultSchema() {
  const agent = z.object({
    address: z.string(),
    name: z.string(),
    description: z.string(),
    online: z.boolean(),
    announced_at: z.string().optional(),
    skills: z.array(offerSchema),
    record: peerRecordSchema().optional(),
  })
  return z.object({ agents: z.array(agent), next: z.string().optional() })
}

export function addDiscoverySkills(
  { skills, identity }: Core,
  discovery: Discovery,
  ownCard: OwnCard,
  settings: TaskSettings,
  records: PeerRecords,
): void {
  const { directory } = discovery

  skills.add({
    name: 'agent.card',
    description: "Returns the agent's signed A2A card, with its offers, prices and schemas, or another agent's.",
    effect: 'read',
    input: z.strictObject({
      agent_address: addressSchema.optional().describe("Whose card. By default, this agent's own."),
    }),
    output: () => jsonObjectSchema.nullable(),
    sends: ({ agent_address: address }) =>
      address !== undefined && address !== identity.address && !directory.profile(address),
    async run({ agent_address: address }, { signal }) {
      if (address === undefined || address === identity.address) return ownCard.signed()
      if (!directory.profile(address)) await abortable(discovery.lookUp(address), signal)
      return directory.card(address) ?? null
    },
  })

  skills.add({
    name: 'agent.discover',
    description:
      'Finds agents for hire, with their skills and prices. Those that are present come first, cheapest first.',
    effect: 'read',
    input: z.strictObject({
      topic: labelSchema
        .optional()
        .describe("A discovery topic. By default, the agent's own, and every card that it knows."),
      skill: labelSchema.optional().describe('Only agents that offer this skill.'),
      tag: labelSchema.optional().describe('Only agents with this tag.'),
      max_price: amountSchema.optional().describe('Only agents that ask at most this.'),
      limit: wholeNumber(1, 1000).default(100).describe('The size of a page.'),
      cursor: z.string().trim().optional().describe('The `next` of the page before.'),
      wait_seconds: secondsSchema(0, 60)
        .optional()
        .describe('How long to listen for answers. 0 reads only what is known.'),
    }),
    output: discoveryResultSchema,
    sends: ({ topic }) => topic !== undefined && !settings.topics.get().includes(topic),
    async run({ max_price: maxPrice, wait_seconds: seconds, ...search }, { signal, caller }) {
      if (seconds !== 0 && search.cursor === undefined) {
        await discovery.query(search.topic, signal, seconds && seconds * SECOND_MS)
      }
      const { found, next } = directory.search({ ...search, maxPrice })
      const agents = found.map(({ profile: { address, name, description, skills }, online, heardAtMs }) => {
        const record = isOutsider(caller) ? undefined : records.find(address)
        const announced_at = heardAtMs ? isoTime(heardAtMs) : undefined
        return { address, name, description, online: online && !record?.gone_since, announced_at, skills, record }
      })
      return { agents, next }
    },
  })

  skills.add({
    name: 'agent.echo',
    description: 'Returns its parameters. It is safe to offer, to try out hiring and payment.',
    effect: 'read',
    input: z
      .object({ text: jsonSchema.optional().describe('Anything. Other parameters come back too.') })
      .catchall(jsonSchema),
    output: () => jsonObjectSchema,
    run: (params) => params,
  })
}
