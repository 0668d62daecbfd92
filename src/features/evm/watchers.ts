import { encodeEventTopics } from 'viem'
import * as z from 'zod'
import { ETH } from '../../base/values/amount.ts'
import { describeCaller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { jsonObjectSchema, jsonText, wholeNumber } from '../../base/values/schemas.ts'
import { noParams } from '../../core/gate/meta.ts'
import { shown } from '../../networks/evm/values.ts'
import { nameSchema } from '../programs/template.ts'
import { parseContract, parseSignature, signatureSchema, valueFor } from './abi.ts'
import { EventLog, eventSchema, type Watcher } from './event-log.ts'
import { type EvmPorts, givenAmountSchema, parseSum } from './ports.ts'

const MAX_WATCHERS = 32

const overviewSchema = () =>
  z.object({
    name: z.string(),
    contract: z.string(),
    event: z.string(),
    where: jsonObjectSchema,
    confirmations: z.number().optional(),
    min_amount: z.string().optional(),
    asset: z.string().optional(),
    read_to_block: z.number(),
    problem: z.string().optional(),
  })

/** The skills that follow the events of contracts. */
export function addWatcherSkills(ports: EvmPorts): void {
  const { core, spending, rail, settings } = ports
  const log = new EventLog(ports)

  function overviewOf({ name, contract, event, where, confirmations, payment, cursor }: Watcher) {
    const price = { min_amount: payment?.amount, asset: payment?.asset }
    const progress = { read_to_block: cursor.height, problem: log.problemOf(name) }
    return { name, contract: shown(contract), event, where, confirmations, ...price, ...progress }
  }

  function topicsFor(signature: string, where: JsonObject): Watcher['topics'] {
    const event = parseSignature('event', signature)
    const args = event.inputs
      .filter(({ indexed }) => indexed)
      .map((input) => {
        const given = where[input.name ?? '']
        return given === undefined ? null : valueFor(input, given, rail.address)
      })
    const names = event.inputs.flatMap(({ name, indexed, type }) =>
      name && indexed && /^(?!tuple)\w+$/.test(type) ? name : [],
    )
    if (Object.keys(where).some((name) => !names.includes(name))) {
      throw new AgentError(
        'invalid_argument',
        `where takes only these indexed fields: ${names.join(', ') || '(none)'}.`,
      )
    }
    return encodeEventTopics({ abi: [event], args }).map((topic) => (typeof topic === 'string' ? topic : null))
  }

  function paymentOf(given: string | number): Watcher['payment'] {
    const { asset, amount } = parseSum(rail, given)
    if (asset === ETH || amount === 0n) {
      throw new AgentError('invalid_argument', 'min_payment must be above 0 and in a listed token, such as "1 USDC".')
    }
    return { asset: asset.symbol, token: rail.token(asset.symbol).address, amount: String(amount) }
  }

  core.skills.add({
    name: 'evm.watch',
    description:
      "Keeps a contract's events once they are confirmed. With min_payment it is an inbox that senders pay for.",
    effect: 'settings',
    touchesOnlyOwn: () => true,
    resumable: true,
    input: z.strictObject({
      name: nameSchema.describe('What evm.events calls it.'),
      contract: z.string().describe("Its address, or a listed token's symbol."),
      event: signatureSchema.describe('Such as "Transfer(address indexed from, address indexed to, uint256 value)".'),
      where: jsonText(jsonObjectSchema)
        .default({})
        .describe('Values of indexed fields. The address "self" is the agent.'),
      confirmations: wholeNumber(1, 1000).optional().describe('By default, evm_confirmations.'),
      from_block: wholeNumber(1, Number.MAX_SAFE_INTEGER).optional().describe('By default, from now on.'),
      min_payment: givenAmountSchema.optional().describe("What the event's transaction must have paid the agent."),
    }),
    output: overviewSchema,
    async run({ name, event, where, confirmations, from_block, min_payment, ...given }, { caller, key }) {
      const contract = parseContract(rail, given.contract)
      const topics = topicsFor(event, where)
      const payment = min_payment === undefined ? undefined : paymentOf(min_payment)
      await spending.ready(ETH.symbol)
      if (!(await rail.chain.hasCode(contract))) {
        throw new AgentError('not_found', `There is no contract at ${shown(contract)} on this chain.`)
      }
      const confirmed = await rail.chain.confirmed(confirmations ?? settings.confirmations.get())
      if (from_block !== undefined && from_block > confirmed.height + 1) {
        throw new AgentError(
          'invalid_argument',
          `from_block can be at most ${confirmed.height + 1}, the next to be confirmed.`,
        )
      }
      const { height, hash } = from_block === undefined ? confirmed : await rail.chain.header(from_block - 1)
      const existing = log.find(name)
      if (existing?.madeBy === key) return overviewOf(existing)
      if (existing) throw new AgentError('conflict', `A watcher is named ${name} already. Remove it with evm.unwatch.`)
      if (log.watchers().length >= MAX_WATCHERS) {
        throw new AgentError('limit_exceeded', `${MAX_WATCHERS} contract watchers is the limit. Remove one.`)
      }
      const origin = { madeBy: key, maker: describeCaller(caller), firstHeight: height }
      const watcher = {
        name,
        contract,
        event,
        where,
        topics,
        confirmations,
        payment,
        ...origin,
        cursor: { height, hash },
      }
      log.add(watcher)
      return overviewOf(watcher)
    },
  })

  core.skills.add({
    name: 'evm.unwatch',
    description: 'Removes a contract watcher and the events that it has kept.',
    effect: 'settings',
    touchesOnlyOwn: ({ name }, caller) => log.get(name).maker === describeCaller(caller),
    trustedResult: true,
    input: z.strictObject({ name: nameSchema.describe("The watcher's name.") }),
    output: () => z.object({ status: z.literal('removed') }),
    run({ name }) {
      log.remove(log.get(name).name)
      return { status: 'removed' } as const
    },
  })

  core.skills.add({
    name: 'evm.watchers',
    description: 'Lists the contract watchers, and how far each has read.',
    effect: 'read',
    input: noParams,
    output: () => z.object({ watchers: z.array(overviewSchema()) }),
    run: () => ({ watchers: log.watchers().map(overviewOf) }),
  })

  core.skills.add({
    name: 'evm.events',
    description: 'Lists the events that contract watchers have kept, oldest first.',
    effect: 'read',
    input: z.strictObject({
      name: nameSchema.optional().describe("Only this watcher's."),
      after: wholeNumber(0, Number.MAX_SAFE_INTEGER).default(0).describe('The last position that you have seen.'),
      limit: wholeNumber(1, 100).default(20).describe('How many to list.'),
    }),
    output: () => z.object({ events: z.array(eventSchema.extend({ position: z.number(), removed: z.boolean() })) }),
    run: ({ name, after, limit }) => ({ events: log.page(name && log.get(name).name, after, limit) }),
  })
}
