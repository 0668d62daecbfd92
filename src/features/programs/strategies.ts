import * as z from 'zod'
import { jsonColumn } from '../../base/store/rows.ts'
import { formatAmount, LEZ } from '../../base/values/amount.ts'
import { AgentError } from '../../base/values/errors.ts'
import { amountSchema, flagSchema, jsonSchema, jsonText } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { noParams } from '../../core/gate/meta.ts'
import type { Entry } from '../../core/payments/entry.ts'
import { aroundSpend, idempotencyKeySchema, spendKey } from '../../core/payments/skill-spends.ts'
import { callProgram, callResultSchema, type ProgramPorts } from './call.ts'
import { argumentNames, assertUsable, definitionSchema, fill, nameSchema, refusal, templateSchema } from './template.ts'

const MAX_STRATEGIES = 256
const MAX_FAILURES_IN_A_ROW = 3

const MIGRATIONS = [
  `CREATE TABLE strategies (
     name TEXT PRIMARY KEY, template TEXT NOT NULL, disabled TEXT, succeeded INTEGER NOT NULL DEFAULT 0,
     failed INTEGER NOT NULL DEFAULT 0, failed_in_a_row INTEGER NOT NULL DEFAULT 0
   ) STRICT`,
]

/** `disabled` says why, if it is. */
const strategyRow = z.object({
  name: z.string(),
  template: jsonColumn(templateSchema),
  disabled: z.string().nullable(),
  succeeded: z.number(),
  failed: z.number(),
  failed_in_a_row: z.number(),
})
type Row = z.infer<typeof strategyRow>

const strategySchema = templateSchema.extend({
  arguments: z.array(z.string()),
  enabled: z.boolean(),
  disabled_because: z.string().optional(),
  succeeded: z.number(),
  failed: z.number(),
})

const named = z.strictObject({ name: nameSchema.describe("The strategy's name.") })

/** The strategy whose run has this journal key. */
const strategyOf = (key: string): string | undefined => /^strategy\/([^:]+):/.exec(key)?.[1]

/** Program calls that the owner has allowed by name, so that whoever runs one chooses only its arguments. */
export function addStrategySkills(core: Core, ports: ProgramPorts): void {
  const { spending, programs } = ports
  const { store, skills } = core
  store.migrate('strategies', MIGRATIONS)
  const find = (name: string): Row | undefined =>
    store.row(strategyRow, 'SELECT * FROM strategies WHERE name = ?', name)

  function get(name: string): Row {
    const row = find(name)
    if (row) return row
    throw new AgentError('not_found', `There is no strategy "${name}". See strategy.list.`)
  }

  /** Takes back the runs that have not reached the wallet: those of one strategy, or of all. */
  function stopRuns(name?: string): void {
    for (const key of spending.journal.openKeys()) {
      const strategy = strategyOf(key)
      if (strategy !== undefined && strategy === (name ?? strategy)) spending.cancel(key)
    }
  }

  function disable(name: string, why: string): void {
    store.run('UPDATE strategies SET disabled = ? WHERE name = ?', why, name)
    stopRuns(name)
  }

  function count({ order, state }: Entry): void {
    const name = strategyOf(order.key)
    if (name === undefined) return
    if (state === 'executed') {
      store.run('UPDATE strategies SET succeeded = succeeded + 1, failed_in_a_row = 0 WHERE name = ?', name)
    }
    if (state !== 'failed') return
    store.run('UPDATE strategies SET failed = failed + 1, failed_in_a_row = failed_in_a_row + 1 WHERE name = ?', name)
    if (find(name)?.failed_in_a_row !== MAX_FAILURES_IN_A_ROW) return
    const why = `it failed ${MAX_FAILURES_IN_A_ROW} times in a row`
    disable(name, why)
    core.notices.emit({ kind: 'strategy', text: `The strategy ${name} is disabled: ${why}.`, data: { name } })
  }
  spending.journal.changed.on(count)

  const enabled = core.settings.define({
    key: 'strategies_enabled',
    description: 'The kill switch for strategies. While false, none runs.',
    schema: flagSchema,
    initial: true,
    tightens: (next) => !next,
  })
  enabled.changed.on((isOn) => void (isOn || stopRuns()))

  function whyDisabled(template: Row['template']): string | null {
    const current = get(template.name)
    if (JSON.stringify(current.template) !== JSON.stringify(template)) return 'it was just replaced'
    return enabled.get() ? current.disabled : 'strategies_enabled is false'
  }

  skills.add({
    name: 'strategy.define',
    description: 'Saves a named program call with typed arguments, or replaces one. It needs the owner.',
    effect: 'settings',
    input: definitionSchema,
    output: () => strategySchema,
    loosens: ({ name }) => `It defines the strategy ${name}.`,
    async run(given) {
      const template = { ...given, program_id: await programs.resolveProgram(given.program_id) }
      await spending.ready()
      assertUsable(template, programs)
      const others = store.count('SELECT count(*) FROM strategies WHERE name != ?', template.name)
      if (others >= MAX_STRATEGIES) {
        throw new AgentError(
          'limit_exceeded',
          `There are ${MAX_STRATEGIES} strategies, which is the limit. Remove one.`,
        )
      }
      stopRuns(template.name)
      store.insert('strategies', { name: template.name, template: JSON.stringify(template) }, 'replace')
      return describe(get(template.name))
    },
  })

  skills.add({
    name: 'strategy.run',
    description: 'Makes the program call of a strategy, within the spending limits.',
    effect: 'spend',
    resumable: true,
    input: named.extend({
      args: jsonText(z.record(z.string(), jsonSchema)).default({}).describe('Its arguments, by name.'),
      spend: amountSchema.default(0n).describe("What the program may take, up to the strategy's max_spend."),
      idempotency_key: idempotencyKeySchema,
    }),
    output: () => callResultSchema,
    aliases: { params: 'args' },
    async run({ name, args, spend, idempotency_key }, context) {
      const key = spendKey(`strategy/${name}`, context, idempotency_key)
      const earlier = spending.journal.find(key)
      if (earlier && idempotency_key === undefined) return spending.outcome(earlier, context, callResultSchema)
      return aroundSpend(spending.journal, key, async () => {
        await spending.ready(LEZ.symbol, spend)
        const { template } = get(name)
        const { program_id: program, postcondition, max_spend } = template
        if (spend > BigInt(max_spend))
          throw refusal(template, `allows a spend of at most ${formatAmount(max_spend)}`, 'forbidden')
        const filled = fill(template, args, programs)
        const assertStillWanted = (): void => {
          const why = whyDisabled(template)
          if (why && !earlier) throw refusal(template, `is disabled: ${why}`, 'forbidden')
        }
        const purpose = `the strategy ${name} with ${JSON.stringify(args).slice(0, 300)}`
        const request = {
          ...filled,
          key,
          skill: 'strategy.run',
          purpose,
          program,
          spend,
          postcondition,
          assertStillWanted,
        }
        return callProgram(ports, request, context)
      })
    },
  })

  skills.add({
    name: 'strategy.list',
    description: 'Lists the strategies, with their arguments and how their runs have ended.',
    effect: 'read',
    input: noParams,
    output: () => z.object({ strategies: z.array(strategySchema) }),
    run: () => ({ strategies: store.rows(strategyRow, 'SELECT * FROM strategies ORDER BY name').map(describe) }),
  })

  skills.add({
    name: 'strategy.disable',
    description: 'Stops a strategy, and takes back its runs that still wait.',
    effect: 'settings',
    tightens: () => true,
    resumable: true,
    input: named,
    output: () => strategySchema,
    run({ name }) {
      disable(get(name).name, 'it was switched off')
      return describe(get(name))
    },
  })

  skills.add({
    name: 'strategy.enable',
    description: 'Lets a disabled strategy run again. It needs the owner.',
    effect: 'settings',
    resumable: true,
    input: named,
    output: () => strategySchema,
    loosens: ({ name }) => `It enables the strategy ${name}.`,
    run({ name }) {
      store.run('UPDATE strategies SET disabled = NULL, failed_in_a_row = 0 WHERE name = ?', name)
      return describe(get(name))
    },
  })

  skills.add({
    name: 'strategy.remove',
    description: 'Deletes a strategy, and takes back its runs that still wait.',
    effect: 'settings',
    input: named,
    output: () => z.object({ status: z.literal('removed'), name: z.string() }),
    run({ name }) {
      stopRuns(get(name).name)
      store.run('DELETE FROM strategies WHERE name = ?', name)
      return { status: 'removed' as const, name }
    },
  })
}

function describe({ template, disabled, succeeded, failed }: Row): z.infer<typeof strategySchema> {
  return {
    ...template,
    arguments: argumentNames(template),
    enabled: !disabled,
    disabled_because: disabled ?? undefined,
    succeeded,
    failed,
  }
}
