import * as z from 'zod'
import { abortable } from '../../base/async/clock.ts'
import { jsonColumn } from '../../base/store/rows.ts'
import { ETH } from '../../base/values/amount.ts'
import { digestOfJson } from '../../base/values/canonical.ts'
import { AgentError } from '../../base/values/errors.ts'
import { jsonObjectSchema, jsonSchema, jsonText } from '../../base/values/schemas.ts'
import { isOwner } from '../../core/gate/authority.ts'
import { noParams } from '../../core/gate/meta.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { Entry } from '../../core/payments/entry.ts'
import { goOnAsJob } from '../../core/payments/held-call.ts'
import { aroundSpend, idempotencyKeySchema, soundsUnpaid, spendKey } from '../../core/payments/skill-spends.ts'
import { shown } from '../../networks/evm/values.ts'
import { nameSchema } from '../programs/template.ts'
import { type EvmPorts, executedSchema, heldSchema, spendResultSchema } from './ports.ts'
import {
  argumentNames,
  checked,
  definitionSchema,
  describeCalls,
  refusal,
  type Step,
  stepsOf,
} from './strategy-plan.ts'

const MAX_STRATEGIES = 256
const MAX_DEFINITION_BYTES = 16 * 1024

const MIGRATIONS = [
  'CREATE TABLE evm_strategies (name TEXT PRIMARY KEY, state TEXT NOT NULL, definition TEXT NOT NULL) STRICT',
]

const stateSchema = z.enum(['draft', 'active', 'retired'])
const strategyRow = z.object({ name: z.string(), state: stateSchema, definition: jsonColumn(definitionSchema) })
type Strategy = z.infer<typeof strategyRow>

const overviewSchema = () =>
  z.object({
    name: z.string(),
    state: stateSchema,
    digest: z.string(),
    arguments: z.array(z.string()),
    abi: z.array(z.string()),
    calls: z.array(jsonObjectSchema),
    description: z.string(),
  })

const runSchema = () =>
  z.discriminatedUnion('status', [
    z.object({ status: z.literal('executed'), calls: z.array(executedSchema) }),
    heldSchema.extend({ job_id: z.string(), calls: z.array(executedSchema) }),
  ])

const named = z.strictObject({ name: nameSchema.describe("The strategy's name.") })
const digestOf = ({ definition }: Strategy): string => digestOfJson(definition).slice(0, 32)

/** Contract calls that the owner has allowed by name. They are the only way in which the agent calls a contract. */
export function addStrategySkills({ core, spending, rail }: EvmPorts): void {
  const { store, skills } = core
  store.migrate('evm_strategies', MIGRATIONS)
  const switchedOn = core.settings.get('strategies_enabled')
  const find = (name: string): Strategy | undefined =>
    store.row(strategyRow, 'SELECT * FROM evm_strategies WHERE name = ?', name)

  function get(name: string): Strategy {
    const strategy = find(name)
    if (strategy) return strategy
    throw new AgentError('not_found', `There is no EVM strategy "${name}". See evm.strategies.`)
  }

  function overviewOf(strategy: Strategy) {
    const { state, definition } = strategy
    return { ...definition, state, digest: digestOf(strategy), arguments: argumentNames(definition) }
  }

  function moveTo(name: string, state: Strategy['state']) {
    store.run('UPDATE evm_strategies SET state = ? WHERE name = ?', state, name)
    return overviewOf(get(name))
  }

  /** Takes back the calls that have not been signed: those of one strategy, or of all. */
  function stopRuns(name?: string): void {
    const prefix = `evm-strategy/${name === undefined ? '' : `${name}:`}`
    for (const key of spending.journal.openKeys()) if (key.startsWith(prefix)) spending.cancel(key)
  }
  switchedOn.changed.on((isOn) => void (isOn || stopRuns()))

  function draftToActivate(name: string, digest: string): Strategy {
    const strategy = get(name)
    if (strategy.state === 'retired') throw refusal(strategy, 'is retired. Draft it again', 'conflict')
    if (digestOf(strategy) !== digest) throw refusal(strategy, 'has another digest. See evm.strategies', 'conflict')
    return strategy
  }

  function assertRunnable(strategy: Strategy): void {
    const current = get(strategy.name)
    if (!switchedOn.get()) throw refusal(current, 'cannot run while strategies_enabled is false', 'forbidden')
    if (current.state !== 'active')
      throw refusal(current, `is ${current.state === 'draft' ? 'a draft' : 'retired'}`, 'forbidden')
    if (digestOf(current) !== digestOf(strategy)) throw refusal(current, 'was just replaced', 'conflict')
  }

  async function submit(strategy: Strategy, step: Step, key: string, { caller }: SkillContext): Promise<Entry> {
    const { amount, asset } = step
    const action = step.action(rail.referenceFor(key))
    const isNew = !spending.journal.find(key)
    if (isNew) assertRunnable(strategy)
    if (isNew) await spending.prepare(ETH.symbol)
    const needsQuote = isNew && amount <= spending.availableIn(asset)
    const maxFee = needsQuote ? await rail.quote(action, amount) : rail.estimate().maxFee
    if (isNew) assertRunnable(strategy)
    const purpose = `${step.what}, in the strategy ${strategy.name}`
    const allowedBy = isOwner(caller) ? 'owner' : 'limits'
    const recipient = shown(step.to)
    return spending.submit({
      key,
      action,
      amount,
      asset,
      maxFee,
      recipient,
      purpose,
      caller,
      allowedBy,
      skill: 'evm.run_strategy',
    })
  }

  async function untilDecided(key: string, signal: AbortSignal): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>()
    const stopListening = spending.journal.changed.on(({ order }) => order.key === key && resolve())
    if (spending.journal.get(key).state !== 'held') resolve()
    await abortable(promise, signal).finally(stopListening)
  }

  skills.add({
    name: 'evm.draft_strategy',
    description:
      'Saves a draft of named contract calls with typed arguments. It cannot run until the owner activates it.',
    effect: 'write',
    resumable: true,
    input: definitionSchema,
    output: overviewSchema,
    run(given) {
      const definition = JSON.stringify(checked(rail, given))
      if (definition.length > MAX_DEFINITION_BYTES)
        throw new AgentError('limit_exceeded', 'A strategy may have 16 KiB at most.')
      if (find(given.name)?.state === 'active')
        throw refusal(given, 'is active. Retire it, or choose another name', 'conflict')
      const others = "SELECT count(*) FROM evm_strategies WHERE name != ? AND state != 'retired'"
      if (store.count(others, given.name) >= MAX_STRATEGIES) {
        throw new AgentError(
          'limit_exceeded',
          `There are ${MAX_STRATEGIES} strategies, which is the limit. Retire one.`,
        )
      }
      const oldest = "SELECT name FROM evm_strategies WHERE state = 'retired' ORDER BY rowid DESC LIMIT -1 OFFSET ?"
      store.run(`DELETE FROM evm_strategies WHERE name IN (${oldest})`, MAX_STRATEGIES)
      store.insert('evm_strategies', { name: given.name, state: 'draft', definition }, 'replace')
      return overviewOf(get(given.name))
    },
  })

  skills.add({
    name: 'evm.activate_strategy',
    description: 'Lets a drafted strategy run. It needs the owner.',
    effect: 'settings',
    resumable: true,
    input: named.extend({
      digest: z.string().trim().describe("The draft's digest, so that no later change slips in."),
    }),
    output: overviewSchema,
    loosens: ({ name, digest }) =>
      `It lets the strategy ${name} call ${describeCalls(draftToActivate(name, digest).definition)}.`,
    async run({ name, digest }) {
      for (const { contract } of draftToActivate(name, digest).definition.calls) {
        const address = shown(contract)
        if (!(await rail.chain.hasCode(address)))
          throw refusal({ name }, `calls ${address}, where there is no contract`)
      }
      return moveTo(draftToActivate(name, digest).name, 'active')
    },
  })

  skills.add({
    name: 'evm.retire_strategy',
    description: 'Ends a strategy for good, and takes back its calls that still wait.',
    effect: 'settings',
    tightens: () => true,
    resumable: true,
    input: named,
    output: overviewSchema,
    run({ name }) {
      stopRuns(get(name).name)
      return moveTo(name, 'retired')
    },
  })

  skills.add({
    name: 'evm.strategies',
    description: 'Lists the EVM strategies, with their states and arguments.',
    effect: 'read',
    input: noParams,
    output: () => z.object({ strategies: z.array(overviewSchema()) }),
    run: () => ({ strategies: store.rows(strategyRow, 'SELECT * FROM evm_strategies ORDER BY name').map(overviewOf) }),
  })

  skills.add({
    name: 'evm.run_strategy',
    description: "Makes an active strategy's calls, one after another. Each is a spend within the limits.",
    effect: 'spend',
    resumable: true,
    input: named.extend({
      args: jsonText(z.record(z.string(), jsonSchema)).default({}).describe('Its arguments, by name.'),
      idempotency_key: idempotencyKeySchema,
    }),
    output: runSchema,
    async run(params, context) {
      const runKey = spendKey(`evm-strategy/${params.name}`, context, params.idempotency_key)
      const { strategy, steps } = await aroundSpend(spending.journal, `${runKey}#0`, () => {
        const found = get(params.name)
        return { strategy: found, steps: stepsOf(rail, found.definition, params.args) }
      })
      const calls: z.infer<typeof executedSchema>[] = []
      for (const [place, step] of steps.entries()) {
        const key = `${runKey}#${place}`
        try {
          let result = await spending.outcome(await submit(strategy, step, key, context), context, spendResultSchema)
          while (result.status !== 'executed') {
            if (!context.approved) {
              return {
                ...result,
                calls,
                job_id: goOnAsJob(core, context, result.approval_id, 'evm.run_strategy', params),
              }
            }
            await untilDecided(key, context.signal)
            result = await spending.outcome(spending.journal.get(key), context, spendResultSchema)
          }
          calls.push(result)
        } catch (error) {
          if (!(error instanceof AgentError) || place === 0) throw error
          throw new AgentError(
            // The caller must not hear that nothing was paid.
            soundsUnpaid(error.code) ? 'interrupted' : error.code,
            `Call ${place + 1} of ${steps.length} failed, and those before it stand. ${error.message}`,
          )
        }
      }
      return { status: 'executed' as const, calls }
    },
  })
}
