import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { amountSchema, flagSchema, jsonSchema, jsonText } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { noParams } from '../../core/gate/meta.ts'
import type { Entry } from '../../core/payments/entry.ts'
import { idempotencyKeySchema, spendKey } from '../../core/payments/skill-spends.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { callProgram } from './call.ts'
import { resolveAccount, resolveProgram } from './names.ts'
import { argumentNames, assertUsable, fill, nameSchema, refusal, type Template, templateSchema } from './template.ts'

const MAX_STRATEGIES = 256
const MAX_FAILURES_IN_A_ROW = 3

const MIGRATIONS = [
  `CREATE TABLE strategies (
     name TEXT PRIMARY KEY, template TEXT NOT NULL, disabled TEXT, succeeded INTEGER NOT NULL DEFAULT 0,
     failed INTEGER NOT NULL DEFAULT 0, failed_in_a_row INTEGER NOT NULL DEFAULT 0
   ) STRICT`,
]

/** `disabled` says why, if it is. */
type Row = {
  name: string
  template: string
  disabled: string | null
  succeeded: number
  failed: number
  failed_in_a_row: number
}

const named = z.strictObject({ name: nameSchema.describe("The strategy's name.") })

/** The strategy whose run has this journal key. */
const strategyOf = (key: string): string | undefined => /^strategy\/([^:]+):/.exec(key)?.[1]

/** Program calls that the owner has allowed by name, so that whoever runs one chooses only its arguments. */
export function addStrategySkills(core: Core, spending: Spending): void {
  const { store, skills } = core
  store.migrate('strategies', MIGRATIONS)
  const find = (name: string): Row | undefined => store.get<Row>('SELECT * FROM strategies WHERE name = ?', name)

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

  function count({ key, state }: Entry): void {
    const name = strategyOf(key)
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

  skills.add({
    name: 'strategy.define',
    description: 'Saves a named program call with typed arguments, or replaces one. It needs the owner.',
    effect: 'settings',
    input: templateSchema,
    loosens: ({ name }) => `It defines the strategy ${name}.`,
    async run(given) {
      const template = { ...given, program_id: await resolveProgram(spending, given.program_id) }
      await spending.ready()
      assertUsable(template, (account) => resolveAccount(spending, account, template.program_id))
      const others = store.get<{ n: number }>('SELECT count(*) AS n FROM strategies WHERE name != ?', template.name)
      if ((others?.n ?? 0) >= MAX_STRATEGIES) {
        throw new AgentError(
          'limit_exceeded',
          `There are ${MAX_STRATEGIES} strategies, which is the limit. Remove one.`,
        )
      }
      stopRuns(template.name)
      store.run(
        'INSERT OR REPLACE INTO strategies (name, template) VALUES (?, ?)',
        template.name,
        JSON.stringify(template),
      )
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
    aliases: { params: 'args' },
    async run({ name, args, spend, idempotency_key }, context) {
      const key = spendKey(`strategy/${name}`, context, idempotency_key)
      const earlier = spending.journal.find(key)
      if (earlier && idempotency_key === undefined) return spending.outcome(earlier, context)
      await spending.ready()
      const stored = get(name).template
      const template = JSON.parse(stored) as Template
      const { program_id: program, postcondition, max_spend } = template
      if (spend > BigInt(max_spend)) throw refusal(template, `allows a spend of at most ${max_spend}`, 'forbidden')
      const filled = fill(template, args, (account) => resolveAccount(spending, account, program))
      const assertStillWanted = (): void => {
        const row = get(name)
        const why =
          row.template !== stored
            ? 'it was just replaced'
            : enabled.get()
              ? row.disabled
              : 'strategies_enabled is false'
        if (why && !earlier) throw refusal(template, `is disabled: ${why}`, 'forbidden')
      }
      const purpose = `the strategy ${name} with ${JSON.stringify(args).slice(0, 300)}`
      const call = { ...filled, key, skill: 'strategy.run', purpose, program, spend, postcondition, assertStillWanted }
      return callProgram(spending, call, context)
    },
  })

  skills.add({
    name: 'strategy.list',
    description: 'Lists the strategies, with their arguments and how their runs have ended.',
    effect: 'read',
    input: noParams,
    run: () => ({ strategies: store.all<Row>('SELECT * FROM strategies ORDER BY name').map(describe) }),
  })

  skills.add({
    name: 'strategy.disable',
    description: 'Stops a strategy, and takes back its runs that still wait.',
    effect: 'settings',
    tightens: () => true,
    resumable: true,
    input: named,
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
    run({ name }) {
      stopRuns(get(name).name)
      store.run('DELETE FROM strategies WHERE name = ?', name)
      return { status: 'removed', name }
    },
  })
}

function describe({ template, disabled, succeeded, failed }: Row): JsonObject {
  const parsed = JSON.parse(template) as Template
  return {
    ...parsed,
    arguments: argumentNames(parsed),
    enabled: !disabled,
    disabled_because: disabled ?? undefined,
    succeeded,
    failed,
  }
}
