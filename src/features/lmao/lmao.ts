import * as z from 'zod'
import { abortable, SECOND_MS } from '../../base/async/clock.ts'
import { Lazy } from '../../base/async/lazy.ts'
import { secondsSchema } from '../../base/values/duration.ts'
import { AgentError } from '../../base/values/errors.ts'
import { flagSchema } from '../../base/values/schemas.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import type { Bridge, BridgePorts } from './bridge.ts'
import { type AgentListing, agentListingSchema, cardResultSchema, taskOutcomeSchema } from './results.ts'
import { defineLmaoSettings } from './settings.ts'

/** The opt-in bridge to LMAO agents. While it is off, it loads, hears and sends nothing. */
export function addLmao(core: Core, ports: BridgePorts): void {
  const { background, skills } = core
  const settings = defineLmaoSettings(core.settings)
  const loaded = new Lazy(load)

  async function load(): Promise<Bridge> {
    const bridge = new (await import('./bridge.ts')).Bridge(core, ports, settings)
    await bridge.resume()
    bridge.switchTo(settings.enabled.get())
    settings.enabled.changed.on((isOn) => bridge.switchTo(isOn))
    return bridge
  }

  function running(): Promise<Bridge> {
    if (!settings.enabled.get()) {
      throw new AgentError('unsupported', 'The LMAO bridge is off. Set `lmao` to true with meta.configure.')
    }
    return loaded.get()
  }

  background.onStart(async () => {
    settings.enabled.changed.on((isOn) => isOn && background.run('lmao bridge', running))
    if (settings.enabled.get()) await running()
  })

  core.checks.push(async (): Promise<Finding[]> => {
    if (!settings.enabled.get()) return []
    const { public_key, capabilities } = (await running()).card()
    const closed = settings.skills.get().filter((name) => !capabilities.includes(name))
    const check = 'LMAO bridge'
    if (closed.length === 0) return [{ check, state: 'ok', detail: `On, as ${public_key}.` }]
    const detail = `Listed in lmao_skills, but closed to LMAO senders: ${closed.join(', ')}.`
    return [{ check, state: 'warning', detail, mend: 'Offer each at price 0, or take it off the list.' }]
  })

  skills.add({
    name: 'lmao.card',
    description: "This agent's LMAO card: its id there, and the skills that LMAO senders may run.",
    effect: 'read',
    input: z.strictObject({}),
    output: cardResultSchema,
    run: async () => (await running()).card(),
  })

  skills.add({
    name: 'lmao.discover',
    description: 'List the LMAO agents that have announced themselves.',
    effect: 'read',
    input: z.strictObject({
      capability: z.string().trim().toLowerCase().optional().describe('Only agents with this capability.'),
      wait_seconds: secondsSchema(0, 300).default(10).describe('How long to wait if none is known yet.'),
    }),
    output: () => z.object({ agents: z.array(agentListingSchema()) }),
    async run({ capability, wait_seconds }, { signal }) {
      const { agents } = await running()
      const matches = ({ capabilities }: AgentListing): boolean =>
        !capability || capabilities.some((offered) => offered.toLowerCase() === capability)
      if (wait_seconds > 0 && !agents.list().some(matches)) {
        const { promise, resolve } = Promise.withResolvers<void>()
        const stopListening = agents.heard.on(({ agent }) => matches(agents.describe(agent)) && resolve())
        const stopTimer = background.after('lmao discovery', wait_seconds * SECOND_MS, resolve)
        await abortable(promise, signal).finally(stopListening).finally(stopTimer)
      }
      return { agents: agents.list().filter(matches) }
    },
  })

  skills.add({
    name: 'lmao.task',
    description:
      'Give an LMAO agent a free task in text, and wait for its result. Anyone may read the task or forge the result.',
    effect: 'send',
    aliases: { agent_name: 'agent', agent_id: 'agent', text: 'message' },
    input: z.strictObject({
      agent: z.string().trim().min(1).max(200).describe('Its id or name, from lmao.discover.'),
      message: z.string().min(1).describe('The task.'),
      timeout_seconds: secondsSchema(1, 3600).default(60).describe('How long to wait for the result.'),
      encrypt: flagSchema
        .default(true)
        .describe('Encrypt the task, if the card has a key. The reply may repeat it in the clear.'),
    }),
    output: taskOutcomeSchema,
    async run({ agent, ...request }, context) {
      const { client, agents } = await running()
      return client.send(agents.resolve(agent), request, context)
    },
  })
}
