import * as z from 'zod'
import { VERSION } from '../../base/package.ts'
import type { Caller } from '../../base/values/caller.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import { jsonObjectSchema, jsonSchema, replySchema } from '../../base/values/schemas.ts'
import { maySeeJob } from './authority.ts'
import type { Core, Finding } from './core.ts'
import { openMetrics } from './metrics.ts'
import { assertSoundOffers } from './offers.ts'
import type { Setting } from './settings.ts'
import { EFFECTS } from './skill.ts'

export const noParams = z.strictObject({})

/** Each feature adds fields of its own to these. */
const statusSchema = () =>
  z
    .object({
      name: z.string(),
      address: z.string(),
      network: z.enum(['local', 'logos']),
      owner: z.string().nullable(),
      paused: z.boolean(),
      version: z.string(),
      pid: z.number(),
      uptime_seconds: z.number(),
      skill_count: z.number(),
      pending_approvals: z.number(),
    })
    .catchall(jsonSchema)

const settingSchema = () =>
  z.object({
    key: z.string(),
    value: jsonSchema,
    description: z.string(),
    schema: jsonObjectSchema.optional(),
    secret: z.boolean().optional(),
  })

const jobSchema = () =>
  z.object({
    job_id: z.string(),
    skill: z.string().optional(),
    status: z.enum([
      'running',
      'completed',
      'failed',
      'needs_owner_approval',
      'approved',
      'denied',
      'expired',
      'withdrawn',
    ]),
    progress: z.object({ stage: z.string(), done: z.number().optional(), total: z.number().optional() }).optional(),
    reply: replySchema.optional(),
  })

/** The skills with which an agent describes and configures itself. */
export function addMetaSkills(core: Core): void {
  const { skills, settings } = core
  const startedMs = core.clock.elapsedMs()
  const status = (): z.infer<ReturnType<typeof statusSchema>> =>
    Object.assign(
      {
        name: core.config.name.get(),
        address: core.identity.address,
        network: core.network,
        owner: core.config.owner.get(),
        paused: core.config.paused.get(),
        version: VERSION,
        pid: process.pid,
        uptime_seconds: Math.floor((core.clock.elapsedMs() - startedMs) / 1000),
        skill_count: skills.size,
        pending_approvals: core.approvals.count(),
      },
      ...core.status.map((fields) => fields()),
    )

  skills.add({
    name: 'meta.skills',
    description: 'Lists the skills that the caller may run, with their parameters.',
    effect: 'read',
    input: noParams,
    output: () =>
      z.array(
        z.object({
          name: z.string(),
          description: z.string(),
          effect: z.enum(EFFECTS),
          params: z.array(z.object({ name: z.string(), description: z.string(), required: z.boolean() })),
          input_schema: jsonObjectSchema,
        }),
      ),
    run: (_, { caller }) =>
      skills
        .all()
        .filter((skill) => core.permissions.mayCall(caller, skill))
        .map((skill) => skills.describe(skill)),
  })

  skills.add({
    name: 'meta.status',
    description: "Shows the agent's address, network, balance, limits, storage use and tasks.",
    effect: 'read',
    trustedResult: true,
    input: noParams,
    output: statusSchema,
    run: status,
  })

  skills.add({
    name: 'meta.metrics',
    description: 'Gives the status and the counters as OpenMetrics text.',
    effect: 'read',
    trustedResult: true,
    input: noParams,
    output: z.string,
    run: () => openMetrics(core, status()),
  })

  skills.add({
    name: 'meta.settings',
    description: 'Lists every setting with its value. Secrets are not shown.',
    effect: 'read',
    trustedResult: true,
    input: z.strictObject({ key: z.string().optional().describe('Only this one, with its JSON Schema.') }),
    output: () => z.object({ settings: z.array(settingSchema()) }),
    run({ key }) {
      if (key === undefined) return { settings: settings.all().map(describeSetting) }
      const setting = settings.get(key)
      const { schema, secret } = setting.definition
      const { $schema: _, ...described } = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' })
      return { settings: [{ ...describeSetting(setting), schema: described as JsonObject, secret }] }
    },
  })

  skills.add({
    name: 'meta.configure',
    description: 'Changes a setting. A change that loosens one waits for the owner.',
    effect: 'settings',
    trustedResult: true,
    resumable: true,
    input: z.strictObject({
      key: z.string().describe('A key from meta.settings, such as per_tx_limit.'),
      value: jsonSchema.describe('The new value.'),
    }),
    tightens: ({ key, value }) => !settings.get(key).loosenedBy(settings.get(key).parse(value)),
    output: () => z.object({ status: z.literal('configured') }).catchall(jsonSchema),
    loosens({ key, value }) {
      const setting = settings.get(key)
      return setting.loosenedBy(parseValue(core, setting, value))
        ? `It loosens the setting ${setting.definition.key}.`
        : undefined
    },
    run({ key, value }) {
      const setting = settings.get(key)
      setting.set(parseValue(core, setting, value))
      return { status: 'configured' as const, [setting.definition.key]: setting.shown() }
    },
  })

  skills.add({
    name: 'meta.job',
    description: 'Reports on a call that was still running, or was held for the owner, when it was answered.',
    effect: 'read',
    input: z.strictObject({ job_id: z.string().trim().describe('The job_id or approval_id from that answer.') }),
    aliases: { approval_id: 'job_id', id: 'job_id' },
    output: jobSchema,
    run: ({ job_id }, { caller }) => describeJob(core, job_id, caller),
  })

  skills.add({
    name: 'meta.doctor',
    description: 'Checks what the agent depends on, and says how to mend what is wrong.',
    effect: 'read',
    input: noParams,
    output: () =>
      z.object({
        findings: z.array(
          z.object({
            check: z.string(),
            state: z.enum(['ok', 'warning', 'failed']),
            detail: z.string(),
            mend: z.string().optional(),
          }),
        ),
      }),
    run: async () => ({ findings: (await Promise.all(core.checks.map(findingsOf))).flat() }),
  })
}

function describeSetting(setting: Setting<unknown>): z.infer<ReturnType<typeof settingSchema>> {
  const { key, description } = setting.definition
  return { key, value: setting.shown(), description }
}

function parseValue({ config, skills }: Core, setting: Setting<unknown>, value: Json): unknown {
  if (setting.definition.key === 'offers') {
    const added = [...config.offers.parse(value).keys()].filter((name) => !config.offers.get().has(name))
    assertSoundOffers(skills, added)
  }
  return setting.parse(value)
}

function describeJob({ jobs, approvals }: Core, id: string, caller: Caller): z.infer<ReturnType<typeof jobSchema>> {
  const missing = new AgentError('not_found', `No job has the id ${id.slice(0, 80)}. Outcomes are kept for 30 days.`)
  if (!maySeeJob(caller, id, approvals.requesterOf(id))) throw missing
  const job = jobs.find(id)
  if (job?.status === 'running') return { job_id: id, skill: job.skill, status: 'running', progress: job.progress }
  if (job) return { job_id: id, skill: job.skill, status: job.reply.ok ? 'completed' : 'failed', reply: job.reply }
  const state = approvals.find(id)?.state
  if (state) return { job_id: id, status: state === 'held' ? 'needs_owner_approval' : state }
  throw missing
}

async function findingsOf(check: Core['checks'][number]): Promise<Finding[]> {
  try {
    return await check()
  } catch (error) {
    return [{ check: 'check', state: 'failed', detail: messageOf(error) }]
  }
}
