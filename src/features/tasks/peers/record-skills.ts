import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'
import { addressSchema, wholeNumber } from '../../../base/values/schemas.ts'
import { isOutsider } from '../../../core/gate/authority.ts'
import type { Core } from '../../../core/gate/core.ts'
import { type PeerRecords, peerRecordSchema } from './peer-records.ts'
import { describeSeller } from './record-words.ts'

/** Shows the records: in `agent.records`, and to an owner who is asked to approve a payment to a known seller. */
export function addRecordSkills(core: Core, records: PeerRecords): void {
  core.skills.add({
    name: 'agent.records',
    description: "Shows this agent's own record of sellers and buyers: tasks, failures, refunds, debts and speed.",
    effect: 'read',
    input: z.strictObject({
      agent_address: addressSchema.optional().describe('Only this agent.'),
      limit: wholeNumber(1, 1000).default(100).describe('The size of a page.'),
      cursor: z.string().trim().optional().describe('The `next` of the page before.'),
    }),
    output: () => z.object({ records: z.array(peerRecordSchema()), next: z.string().optional() }),
    run({ agent_address: address, limit, cursor }, { caller }) {
      if (isOutsider(caller)) throw new AgentError('forbidden', 'An agent tells no other what it thinks of its peers.')
      const peers = address === undefined ? records.tallies.peers(limit + 1, cursor) : [address]
      return {
        records: peers.slice(0, limit).flatMap((peer) => records.find(peer) ?? []),
        next: peers.length > limit ? peers[limit - 1] : undefined,
      }
    },
  })

  core.approvals.remarks.push(({ kind, terms }) => {
    const record = kind === 'spend' && typeof terms.recipient === 'string' ? records.find(terms.recipient) : undefined
    const words = record && describeSeller(record)
    return words ? `Its record as a seller to this agent: ${words}.` : undefined
  })
}
