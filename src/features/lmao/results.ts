// What the LMAO skills answer with. They are apart from the bridge, which is loaded only once it is switched on.
import * as z from 'zod'

export function cardResultSchema() {
  return z.object({
    type: z.literal('agent_card'),
    name: z.string(),
    description: z.string(),
    version: z.string(),
    capabilities: z.array(z.string()),
    public_key: z.string(),
    intro_bundle: z.object({ agent_pubkey: z.string(), version: z.string() }),
  })
}
export type OwnLmaoCard = z.infer<ReturnType<typeof cardResultSchema>>

export function agentListingSchema() {
  return z.object({
    agent_id: z.string(),
    name: z.string(),
    description: z.string(),
    version: z.string(),
    capabilities: z.array(z.string()),
    encrypted: z.boolean(),
    online: z.boolean(),
    last_seen: z.string(),
  })
}
export type AgentListing = z.infer<ReturnType<typeof agentListingSchema>>

export function taskOutcomeSchema() {
  return z.object({
    task_id: z.string(),
    agent_id: z.string(),
    state: z.string(),
    result: z.string(),
    encrypted: z.boolean(),
  })
}
export type TaskOutcome = z.infer<ReturnType<typeof taskOutcomeSchema>>
