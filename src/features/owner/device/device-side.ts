import * as z from 'zod'
import { abortable, DAY_MS } from '../../../base/async/clock.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { jsonSchema, parseWith } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { type Approval, signApproval } from '../../../core/gate/approval-terms.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { CallOptions, SkillContext } from '../../../core/gate/skill.ts'
import { approvalSchema, FRAMES } from '../frames.ts'
import { parsePairingCode } from '../pairing-code.ts'
import { KnownAgents } from './agents.ts'
import { findAgent } from './find-agent.ts'
import { Inbox } from './inbox.ts'
import type { MessagePage } from './owner-api.ts'
import { type RequestOptions, Requests } from './requests.ts'

/** Runs a skill on the agent, to its end. Throws a failure. */
export type Ask = (skill: string, params: Json) => Promise<Json>

type TransferOptions = Pick<RequestOptions, 'signal' | 'onProgress'>

/** Carries files between this device and an agent's vault. */
export interface RemoteFiles {
  putRemote(ask: Ask, path: string, options: TransferOptions & { label?: string }): Promise<Json>
  getRemote(ask: Ask, address: string, path: string, options: TransferOptions): Promise<Json>
}

/** What a skill of the device works with, once the call's agent is known. */
type Link = { agent: Address; options: RequestOptions; ask: Ask; askQuietly: Ask }

const common = { agent: z.string().optional(), timeout_ms: z.number().positive().max(DAY_MS).optional() }
const approvalId = z.string().trim().toLowerCase()

/**
 * Makes a home an owner's device. What it can do are the skills `device.*`, so that the library, the command line,
 * a second terminal and the Basecamp app all go the same way.
 */
export function addDeviceSide(core: Core, channel: Channel, files: RemoteFiles): void {
  const agents = new KnownAgents(core.store)
  const inbox = new Inbox(core)
  const requests = new Requests({ core, channel, agents, inbox })
  channel.favour((address) => agents.has(address))

  type Params<Shape extends z.ZodRawShape> = z.infer<z.ZodObject<Shape>> & { agent?: string; timeout_ms?: number }

  function add<Shape extends z.ZodRawShape>(
    name: string,
    description: string,
    shape: Shape,
    run: (params: Params<Shape>, context: SkillContext) => Json | Promise<Json>,
  ): void {
    const input = z.strictObject({ ...shape, ...common }) as unknown as z.ZodType<Params<Shape>>
    core.skills.add({ name: `device.${name}`, description, effect: 'send', input, run })
  }

  function addRemote<Shape extends z.ZodRawShape>(
    name: string,
    description: string,
    shape: Shape,
    run: (params: Params<Shape>, link: Link) => Promise<Json>,
  ): void {
    add(name, description, shape, (params, { signal, progress, emit }) => {
      const agent = agents.resolve(params.agent)
      const quiet = { signal, timeoutMs: params.timeout_ms }
      const options = { ...quiet, onProgress: progress, onChunk: emit }
      const asker =
        (given: RequestOptions): Ask =>
        async (skill, args) =>
          resultOf(await requests.call(agent, skill, args, given))
      return run(params, { agent, options, ask: asker(options), askQuietly: asker(quiet) })
    })
  }

  function use(agent: Address): Json {
    if (agent === core.identity.address) {
      throw new AgentError('invalid_argument', "That is your own address. `agent status` shows the agent's.")
    }
    if (agents.add(agent)) requests.greet(agent)
    agents.choose(agent)
    return { agent }
  }

  async function pending({ agent, askQuietly }: Link): Promise<Approval[]> {
    const schema = z.object({ approvals: z.array(approvalSchema) })
    const { approvals } = parseWith(schema, await askQuietly('owner.pending', {}), "The agent's list")
    return approvals.map((approval) => inbox.keepTerms(agent, approval))
  }

  async function termsOf(id: string, link: Link): Promise<Approval> {
    const approval = inbox.terms(link.agent, id) ?? (await pending(link)).find((held) => held.approval_id === id)
    if (approval) return approval
    throw new AgentError('not_found', `No waiting request has the id ${id.slice(0, 40)}. See \`agent owner pending\`.`)
  }

  async function runHere(skill: string, params: Json, options?: CallOptions): Promise<Json> {
    return resultOf(await core.gate.invoke({ kind: 'operator', door: 'library' }, skill, params, options))
  }

  // An agent's message to its owner joins the conversation. Anyone else's waits in `device.inbox`.
  core.events.on(({ name, data }) => {
    if (name !== 'message_received') return
    void core.background.run('message', async () => {
      const page = (await runHere('messaging.inbox', { after: Number(data.position) - 1, limit: 1 })) as MessagePage
      for (const { from, message, received_at } of page.messages) {
        if (agents.has(from)) inbox.add({ agent: from, kind: 'chat', text: message, at: received_at })
      }
    })
  })

  add('inbox', 'Lists the messages that were sent to this person.', {}, () => runHere('messaging.inbox', {}))
  add('shared', 'Lists the files that were shared with this person.', {}, () => runHere('storage.list', {}))
  add(
    'save_shared',
    'Saves one of those files.',
    { address: z.string(), path: z.string() },
    ({ address, path }, { signal, progress }) =>
      runHere('storage.download', { address, path }, { handedPaths: [path], signal, onProgress: progress }),
  )
  add('agents', 'Lists the agents that this device knows.', {}, () => agents.all())
  add('use', 'Chooses the agent for later calls.', {}, ({ agent }) => use(agents.resolve(agent)))
  add('forget', 'Takes an agent off the list. It keeps its owner.', {}, (params) => {
    const agent = agents.resolve(params.agent)
    agents.forget(agent)
    return { agent }
  })
  add('notices', 'Lists the latest notices that have arrived.', { limit: z.int().min(1).default(50) }, ({ limit }) =>
    inbox.recent(limit),
  )
  add('watch', 'Streams notices until it is canceled.', {}, (_, { signal, emit }) => {
    for (const { address } of agents.all()) requests.greet(address)
    return abortable(new Promise<never>(() => {}), signal, inbox.watch(emit))
  })
  add(
    'pair',
    'Becomes the owner of the agent that printed a code.',
    { code: z.string() },
    async (params, { signal }) => {
      const code = parsePairingCode(params.code)
      const options = { signal, timeoutMs: params.timeout_ms }
      const agent = await findAgent(core, channel, code, options)
      resultOf(await requests.exchange(agent, FRAMES.pair, { code }, options))
      use(agent)
      // The answer follows that to the greeting, so by then each side knows the other's name.
      return resultOf(await requests.call(agent, 'meta.status', {}, options))
    },
  )

  addRemote(
    'call',
    'Runs a skill on the agent.',
    { skill: z.string(), params: jsonSchema.default({}) },
    (call, { ask }) => ask(call.skill, call.params),
  )
  addRemote('pending', 'Lists the requests that wait for the owner.', {}, (_, link) => pending(link))
  addRemote('terms', 'Gives the terms that an approval would sign.', { id: approvalId }, ({ id }, link) =>
    termsOf(id, link),
  )
  addRemote('approve', 'Signs the terms of a held request.', { id: approvalId }, async ({ id }, link) => {
    const signature = signApproval(core.identity, link.agent, await termsOf(id, link))
    return link.ask('owner.approve', { approval_id: id, signature })
  })
  addRemote(
    'put',
    "Stores a file of this device in the agent's vault.",
    { path: z.string(), label: z.string().optional() },
    ({ path, label }, { ask, options }) => files.putRemote(ask, path, { ...options, label }),
  )
  addRemote(
    'get',
    "Saves a file of the agent's vault on this device.",
    { address: z.string(), path: z.string() },
    ({ address, path }, { ask, options }) => files.getRemote(ask, address, path, options),
  )
}
