import * as z from 'zod'
import { abortable, DAY_MS } from '../../../base/async/clock.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { jsonObjectSchema, jsonSchema, parseWith } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { type Approval, approvalSchema, signApproval } from '../../../core/gate/approval-terms.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { CallOptions, SkillContext } from '../../../core/gate/skill.ts'
import { addressOutput, type MessagePage, messagePageOutput } from '../../messaging/results.ts'
import { storedFileSchema } from '../../tasks/files/stored-file.ts'
import { FRAMES, receivedApprovalSchema } from '../frames.ts'
import { parsePairingCode } from '../pairing-code.ts'
import { knownAgentOutput } from '../results.ts'
import { KnownAgents } from './agents.ts'
import { findAgent } from './find-agent.ts'
import { fleetOutput, holderOf, onEach, problemsIn } from './fleet.ts'
import { agentNoticeSchema, NoticeLog } from './notice-log.ts'
import type { PutOptions, RequestOptions } from './owner-api.ts'
import { Requests } from './requests.ts'

/** Runs a skill on the agent, to its end. Throws a failure. */
export type Ask = (skill: string, params: Json) => Promise<Json>

type TransferOptions = Pick<RequestOptions, 'signal' | 'onProgress'>

/** Carries files between this device and an agent's vault. */
export interface RemoteFiles {
  putRemote(ask: Ask, path: string, options: TransferOptions & PutOptions): Promise<Json>
  getRemote(ask: Ask, address: string, path: string, options: TransferOptions): Promise<Json>
}

/** What a skill of the device works with, once the call's agent is known. */
type Remote = { agent: Address; options: RequestOptions; ask: Ask; askQuietly: Ask }

const common = { agent: z.string().optional(), timeout_ms: z.number().positive().max(DAY_MS).optional() }
const callKey = z.string().trim().min(1).max(200).optional()
const approvalId = z.string().trim().toLowerCase()
const chosenAgentOutput = () => z.object({ agent: addressOutput })
/** For a skill that passes on the result of another, often from an agent of another release. */
const passedOnOutput = () => jsonSchema

type Params<Shape extends z.ZodRawShape> = z.infer<z.ZodObject<Shape>> & z.infer<z.ZodObject<typeof common>>

interface DeviceSkill<Shape extends z.ZodRawShape, Context> {
  /** Without `device.`. */
  name: string
  description: string
  /** Beside those that all of them take. */
  params: Shape
  output: () => z.ZodType<Json>
  run: (params: Params<Shape>, context: Context) => Json | Promise<Json>
}

/**
 * Makes a home an owner's device. What it can do are the skills `device.*`, so that the library, the command line,
 * a second terminal and the Basecamp app all go the same way.
 */
export function addDeviceSide(core: Core, channel: Channel, files: RemoteFiles): void {
  const agents = new KnownAgents(core.store)
  const notices = new NoticeLog(core)
  const requests = new Requests({ core, channel, agents, notices })
  channel.favour((address) => agents.has(address))

  function add<Shape extends z.ZodRawShape>(skill: DeviceSkill<Shape, SkillContext>): void {
    const { name, description, params, output, run } = skill
    const input = z.strictObject({ ...params, ...common }) as unknown as z.ZodType<Params<Shape>>
    core.skills.add({ name: `device.${name}`, description, effect: 'send', input, output, run })
  }

  function addRemote<Shape extends z.ZodRawShape>(skill: DeviceSkill<Shape, Remote>): void {
    add({
      ...skill,
      run: (params, context) => skill.run(params, remote(agents.resolve(params.agent), params, context)),
    })
  }

  function remote(agent: Address, params: { timeout_ms?: number }, { signal, progress, emit }: SkillContext): Remote {
    const quiet = { signal, timeoutMs: params.timeout_ms }
    const options = { ...quiet, onProgress: progress, onChunk: emit }
    const asker =
      (given: RequestOptions): Ask =>
      async (name, args) =>
        resultOf(await requests.call(agent, name, args, given))
    return { agent, options, ask: asker(options), askQuietly: asker(quiet) }
  }

  function use(agent: Address): Json {
    if (agent === core.identity.address) {
      throw new AgentError('invalid_argument', "That is your own address. `agent status` shows the agent's.")
    }
    if (agents.add(agent)) requests.greet(agent)
    agents.choose(agent)
    return { agent }
  }

  async function pending({ agent, askQuietly }: Remote): Promise<Approval[]> {
    const schema = z.object({ approvals: z.array(receivedApprovalSchema) })
    const { approvals } = parseWith(schema, await askQuietly('owner.pending', {}), "The agent's list")
    return approvals.map((approval) => notices.keepTerms(agent, approval))
  }

  async function termsOf(id: string, remote: Remote): Promise<Approval> {
    const approval = notices.terms(remote.agent, id) ?? (await pending(remote)).find((held) => held.approval_id === id)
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
        if (agents.has(from)) notices.add({ agent: from, kind: 'chat', text: message, at: received_at })
      }
    })
  })

  add({
    name: 'inbox',
    description: 'Lists the messages that were sent to this person.',
    params: {},
    output: messagePageOutput,
    run: () => runHere('messaging.inbox', {}),
  })
  add({
    name: 'shared',
    description: 'Lists the files that were shared with this person.',
    params: {},
    output: passedOnOutput,
    run: () => runHere('storage.list', {}),
  })
  add({
    name: 'save_shared',
    description: 'Saves one of those files.',
    params: { address: z.string(), path: z.string() },
    output: passedOnOutput,
    run: ({ address, path }, { signal, progress }) =>
      runHere('storage.download', { address, path }, { handedPaths: [path], signal, onProgress: progress }),
  })
  add({
    name: 'agents',
    description: 'Lists the agents that this device knows.',
    params: {},
    output: () => z.array(knownAgentOutput()),
    run: () => agents.all(),
  })
  add({
    name: 'fleet',
    description: 'Asks every known agent for its status and its held requests.',
    params: {},
    output: fleetOutput,
    run: (params, context) =>
      onEach(agents.all(), async (agent) => {
        const asked = remote(agent, params, context)
        const [given, held] = await Promise.all([asked.askQuietly('meta.status', {}), pending(asked)])
        const status = parseWith(jsonObjectSchema, given, "The agent's status")
        return { status, pending: held, problems: problemsIn(status) }
      }),
  })
  add({
    name: 'holder',
    description: 'Finds the agent for which a held request waits.',
    params: { id: approvalId },
    output: chosenAgentOutput,
    async run({ id, ...params }, context) {
      const holder = await holderOf(id, agents.all(), {
        knows: (agent) => notices.terms(agent, id) !== undefined,
        refresh: (agent) => pending(remote(agent, params, context)),
      })
      return { agent: agents.resolve(holder) }
    },
  })
  add({
    name: 'use',
    description: 'Chooses the agent for later calls.',
    params: {},
    output: chosenAgentOutput,
    run: ({ agent }) => use(agents.resolve(agent)),
  })
  add({
    name: 'forget',
    description: 'Takes an agent off the list. It keeps its owner.',
    params: {},
    output: chosenAgentOutput,
    run(params) {
      const agent = agents.resolve(params.agent)
      agents.forget(agent)
      return { agent }
    },
  })
  add({
    name: 'notices',
    description: 'Lists the latest notices that have arrived.',
    params: { limit: z.int().min(1).default(50) },
    output: () => z.array(agentNoticeSchema),
    run: ({ limit }) => notices.recent(limit),
  })
  add({
    name: 'watch',
    description: 'Streams notices until it is canceled.',
    params: {},
    output: () => z.never(),
    run(_, { signal, emit }) {
      for (const { address } of agents.all()) requests.greet(address)
      return abortable(new Promise<never>(() => {}), signal, notices.watch(emit))
    },
  })
  add({
    name: 'pair',
    description: 'Becomes the owner of the agent that printed a code.',
    params: { code: z.string() },
    output: passedOnOutput,
    async run(params, { signal }) {
      const code = parsePairingCode(params.code)
      const options = { signal, timeoutMs: params.timeout_ms }
      const agent = await findAgent(core, channel, code, options)
      resultOf(await requests.exchange(agent, FRAMES.pair, { code }, options))
      use(agent)
      // This answer comes after the answer to the greeting, so by then each side knows the other's name.
      return resultOf(await requests.call(agent, 'meta.status', {}, options))
    },
  })

  addRemote({
    name: 'call',
    description: 'Runs a skill on the agent.',
    params: { skill: z.string(), params: jsonSchema.default({}), key: callKey },
    output: passedOnOutput,
    async run({ skill, params, key }, { agent, options }) {
      // The `owner.*` skills take effect once by their nature.
      const needsKey = !skill.trim().toLowerCase().startsWith('owner.')
      return resultOf(await requests.call(agent, skill, params, { ...options, key, needsKey }))
    },
  })
  addRemote({
    name: 'pending',
    description: 'Lists the requests that wait for the owner.',
    params: {},
    output: () => z.array(approvalSchema),
    run: (_, remote) => pending(remote),
  })
  addRemote({
    name: 'terms',
    description: 'Gives the terms that an approval would sign.',
    params: { id: approvalId },
    output: () => approvalSchema,
    run: ({ id }, remote) => termsOf(id, remote),
  })
  addRemote({
    name: 'approve',
    description: 'Signs the terms of a held request.',
    params: { id: approvalId, key: callKey },
    output: passedOnOutput,
    async run({ id, key }, remote) {
      const signature = signApproval(core.identity, remote.agent, await termsOf(id, remote))
      const terms = { approval_id: id, signature }
      return resultOf(await requests.call(remote.agent, 'owner.approve', terms, { ...remote.options, key }))
    },
  })
  addRemote({
    name: 'put',
    description: "Stores a file or a folder of this device in the agent's vault.",
    params: {
      path: z.string(),
      label: z.string().optional(),
      exclude: z.array(z.string()).optional(),
      keep: z.union([z.string(), z.number()]).optional(),
    },
    output: passedOnOutput,
    run: ({ path, label, exclude, keep }, { ask, options }) =>
      files.putRemote(ask, path, { ...options, label, exclude, keep }),
  })
  addRemote({
    name: 'get',
    description: "Saves a file of the agent's vault on this device.",
    params: { address: z.string(), path: z.string() },
    output: passedOnOutput,
    run: ({ address, path }, { ask, options }) => files.getRemote(ask, address, path, options),
  })
  addRemote({
    name: 'get_result',
    description: "Saves one file of a hired task's result on this device.",
    params: { task_id: z.string(), cid: z.string(), path: z.string() },
    output: passedOnOutput,
    async run({ task_id, cid, path }, { ask, options }) {
      const schema = z.object({ files: z.array(storedFileSchema).default([]) })
      const task = parseWith(schema, await ask('agent.task_status', { task_id }), "The agent's answer")
      const file = task.files.find((listed) => listed.cid === cid)
      if (!file) throw new AgentError('not_found', 'The result has no such file. Results are kept for 30 days.')
      // The result holds the file's key, so the agent need not fetch it first.
      return files.getRemote(
        async () => ({ cid, key: file.key, size: file.size, label: file.name }),
        cid,
        path,
        options,
      )
    },
  })
}
