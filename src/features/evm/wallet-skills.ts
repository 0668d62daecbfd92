import { decodeFunctionResult, encodeFunctionData, size } from 'viem'
import * as z from 'zod'
import { ETH } from '../../base/values/amount.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { jsonSchema, jsonText } from '../../base/values/schemas.ts'
import { isOutsider } from '../../core/gate/authority.ts'
import { noParams } from '../../core/gate/meta.ts'
import { limitsViewSchema } from '../../core/payments/limits.ts'
import { allowedByFor, aroundSpend, idempotencyKeySchema, spendKey } from '../../core/payments/skill-spends.ts'
import { Refusal } from '../../networks/evm/rpc.ts'
import { evmAddressSchema, shown } from '../../networks/evm/values.ts'
import { argumentsFor, jsonOf, parseContract, parseSignature, signatureSchema } from './abi.ts'
import { type EvmPorts, givenAmountSchema, parseSum, spendResultSchema } from './ports.ts'

const MAX_RESULT_BYTES = 256 * 1024

const balancesSchema = () =>
  z.object({
    address: z.string(),
    chain_id: z.number(),
    block: z.number(),
    balances: z.array(
      z.object({
        asset: z.string(),
        decimals: z.number(),
        balance: z.string(),
        available: z.string(),
        pending: z.string(),
        set_aside: z.string(),
        ...limitsViewSchema().shape,
      }),
    ),
    warning: z.string().optional(),
  })

export function addWalletSkills({ core, spending, rail }: EvmPorts): void {
  const { skills } = core
  const address = shown(rail.address)

  function balances() {
    const ofEach = rail.assets().map(({ symbol: asset, decimals }) => {
      const { total, setAside } = rail.funds(asset)
      const inFlight = spending.journal.inFlight(asset)
      return {
        asset,
        decimals,
        balance: String(total),
        available: String(spending.availableIn(asset)),
        pending: String(inFlight.all),
        set_aside: String(setAside),
        ...spending.limits.describe(inFlight.counted, asset),
      }
    })
    return { address, chain_id: rail.chainId(), block: rail.head()?.height ?? 0, balances: ofEach }
  }

  skills.add({
    name: 'evm.address',
    description: "Shows the agent's address on the EVM chain, where it can be paid ETH and tokens.",
    effect: 'read',
    trustedResult: true,
    input: noParams,
    output: () => z.object({ address: z.string(), chain_id: z.number().optional() }),
    async run() {
      await spending.catchUp(ETH.symbol).catch(() => {})
      spending.wallets.of(ETH.symbol).queue.watchClosely()
      return { address, chain_id: rail.isReady() ? rail.chainId() : undefined }
    },
  })

  skills.add({
    name: 'evm.balance',
    description: "Shows the agent's ETH and listed tokens, how much of each is free to spend, and its limits.",
    effect: 'read',
    trustedResult: true,
    input: noParams,
    output: balancesSchema,
    async run() {
      const warning = await spending.catchUp(ETH.symbol).then(
        () => undefined,
        (error: unknown) => {
          if (!rail.isReady()) throw error
          return `This is as the wallet last saw it. ${messageOf(error)}`
        },
      )
      return { ...balances(), warning }
    },
  })

  skills.add({
    name: 'evm.send',
    description: 'Sends ETH or a listed token, in public. An amount or a fee over the limits waits for the owner.',
    effect: 'spend',
    resumable: true,
    trustedResult: true,
    input: z.strictObject({
      recipient: evmAddressSchema.describe('An EVM address: 0x and 40 hex digits.'),
      amount: givenAmountSchema.describe('With its unit, such as "2 USDC" or "0.01 ETH". A bare number is base units.'),
      idempotency_key: idempotencyKeySchema,
      asset: z.string().optional().describe('What a bare number counts. By default, ETH.'),
    }),
    output: () => spendResultSchema,
    aliases: { to: 'recipient', token: 'asset' },
    async run({ recipient, idempotency_key, ...given }, context) {
      const key = spendKey('evm', context, idempotency_key)
      const { asset, amount } = await aroundSpend(spending.journal, key, () =>
        parseSum(rail, given.amount, given.asset),
      )
      const action = rail.transfer(asset.symbol, recipient, rail.referenceFor(key))
      const earlier = spending.journal.find(key)
      if (!earlier) await spending.prepare(ETH.symbol)
      // What the agent cannot afford would be reverted, and is better refused for its real cause.
      const needsQuote = !earlier && amount <= spending.availableIn(asset.symbol)
      const maxFee = needsQuote ? await rail.quote(action, amount) : rail.estimate().maxFee
      const entry = spending.submit({
        key,
        action,
        amount,
        asset: asset.symbol,
        maxFee,
        recipient: shown(recipient),
        purpose: 'a direct payment',
        caller: context.caller,
        allowedBy: allowedByFor(context, maxFee),
        skill: 'evm.send',
      })
      return spending.outcome(entry, context, spendResultSchema)
    },
  })

  skills.add({
    name: 'evm.read',
    description: 'Calls a function of a contract without a transaction, and gives what it returns.',
    effect: 'read',
    sends: () => true,
    input: z.strictObject({
      contract: z.string().describe("Its address, or a listed token's symbol."),
      function: signatureSchema.describe('Such as "balanceOf(address) returns (uint256)".'),
      args: jsonText(z.array(jsonSchema)).default([]).describe('In order. The address "self" is the agent.'),
    }),
    output: () => z.object({ result: jsonSchema }),
    aliases: { address: 'contract' },
    async run({ contract, function: signature, args }) {
      const called = parseSignature('function', signature)
      const to = parseContract(rail, contract)
      const abi = [called] as const
      const data = encodeFunctionData({ abi, args: argumentsFor(called.inputs, args, rail.address) })
      const answer = await rail.chain.call({ from: rail.address, to, data }).catch((error: unknown) => {
        if (!(error instanceof Refusal) || error.isOverLimit) throw error
        throw new AgentError('skill_failed', `The call of ${called.name} failed: ${error.words}`)
      })
      if (answer === '0x' && !(await rail.chain.hasCode(to))) {
        throw new AgentError('not_found', `There is no contract at ${shown(to)} on this chain.`)
      }
      if (size(answer) > MAX_RESULT_BYTES)
        throw new AgentError('limit_exceeded', 'The result is over the limit of 256 KiB.')
      try {
        return { result: called.outputs.length > 0 ? jsonOf(decodeFunctionResult({ abi, data: answer })) : answer }
      } catch {
        throw new AgentError('invalid_argument', `What ${called.name} returned does not fit the types after "returns".`)
      }
    },
  })

  skills.add({
    name: 'evm.sign_message',
    description: "Signs text with the agent's EVM key (EIP-191), as sites ask for a login. It signs no transaction.",
    effect: 'send',
    resumable: true,
    trustedResult: true,
    input: z.strictObject({ message: z.string().min(1).max(8192).describe('The text. Hex is signed as text too.') }),
    output: () => z.object({ address: z.string(), signature: z.string() }),
    async run({ message }, { caller }) {
      if (isOutsider(caller)) throw new AgentError('forbidden', 'The EVM key signs nothing for another agent.')
      return { address, signature: await rail.signText(message) }
    },
  })

  skills.add({
    name: 'evm.rescan',
    description: 'Starts over on the chain of the EVM node, after that chain was reset or exchanged.',
    effect: 'settings',
    resumable: true,
    trustedResult: true,
    input: noParams,
    output: balancesSchema,
    loosens: () => 'If the node is on another chain, it forgets the old one and lets spending go on.',
    run: () => spending.wallets.of(ETH.symbol).queue.rescan().then(balances),
  })
}
