import type { Command } from 'commander'
import { SECOND_MS, sleep, systemClock } from '../../../base/async/clock.ts'
import { formatAmount, LEZ, parseAmount, unitIn } from '../../../base/values/amount.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import { formatSeconds } from '../../../base/values/length-of-time.ts'
import { withUnits } from '../../../base/values/with-units.ts'
import { formatTable } from '../format.ts'
import { examples, Invocation, readArguments } from '../invocation.ts'
import { registerAccounts } from './accounts.ts'
import { namesAt } from './contacts.ts'
import { describeHeld } from './options.ts'

type Balance = {
  balance: string
  available: string
  pending: string
  set_aside: string
  owed_to_us: string
  budgets?: JsonObject[]
  warning?: string
}

const FUNDS_POLL_MS = 5 * SECOND_MS

export function registerWalletCommands(program: Command): void {
  program
    .command('balance')
    .description('show the balance, and what may be spent without the owner')
    .action(async (_: unknown, command: Command) => {
      const invocation = new Invocation(command)
      const balance = await invocation.result<Balance>('wallet.balance')
      const status = await invocation.result<JsonObject>('meta.status')
      if (balance.warning) invocation.output.note(balance.warning)
      const [shown, limits] = [withUnits(balance), withUnits(status)]
      const tokens = status.tokens
        ? (await invocation.result<{ balances: JsonObject[] }>('token.balance')).balances
        : []
      const period = formatSeconds(Number(status.period_seconds))
      const rows = [
        ['balance', status.network === 'local' ? `${shown.balance} (play money)` : shown.balance],
        ['available', shown.available],
        ...(balance.pending === '0' ? [] : [['on its way out', shown.pending]]),
        ...(balance.set_aside === '0' ? [] : [['set aside for tasks', shown.set_aside]]),
        ...(balance.owed_to_us === '0' ? [] : [['owed to us', `${shown.owed_to_us} (see agent peers --records)`]]),
        ['limit for one spend', limits.per_tx_limit],
        ['allowance left', `${limits.allowance_left} of ${limits.per_period_limit} in ${period}`],
        ...(balance.budgets ?? []).map(describeBudget),
        ...tokens.map(describeToken),
      ]
      invocation.output.result(
        { ...balance, allowance_left: status.allowance_left, tokens: status.tokens && tokens },
        formatTable([], rows),
      )
    })

  program
    .command('send')
    .description('pay from the wallet; a sum over the limits waits for the owner')
    .argument('<recipient>', "a contact, an agent's address, Public/<id>, or @FILE with shielded keys as JSON")
    .argument('<amount...>', 'such as 1.5 LEZ, or 2 ACORN of a listed token; a bare number is in base units')
    .option('--memo <text>', 'what it is for; an agent that is paid is told')
    .option('--idempotency-key, --key <key>', 'a repeat with the same key pays nothing more')
    .addHelpText(
      'after',
      examples('agent send ada 1.5 LEZ --memo "March rent"', 'agent send Public/6iAr… 250 LEZ --key rent-march'),
    )
    .action(async (to: string, words: string[], { key, memo }: { key?: string; memo?: string }, command: Command) => {
      const invocation = new Invocation(command)
      const recipient = to.startsWith('@') ? await readArguments(to) : to
      const names = await namesAt(invocation)
      const amount = words.join(' ')
      const reply = await invocation.call((await isInToken(invocation, amount)) ? 'token.send' : 'wallet.send', {
        recipient,
        amount,
        idempotency_key: key,
        memo,
      })
      invocation.output.reply(reply, (result) => describeHeld(result) ?? names.inText(describeSend(result)))
    })

  registerAccounts(program)

  program
    .command('fund')
    .description('local network: mint play money; logos network: show where to send funds, and wait for them')
    .argument('[amount...]', 'such as 10 LEZ; without it, only show where the agent can be paid')
    .addHelpText('after', examples('agent fund 10 LEZ', 'agent fund --json > keys.json'))
    .action((words: string[], _: unknown, command: Command) =>
      fund(new Invocation(command), words.join(' ') || undefined),
    )
}

async function fund(invocation: Invocation, amount: string | undefined): Promise<void> {
  const { output } = invocation
  const { network } = await invocation.result<JsonObject>('meta.status')
  if (network === 'local' && amount !== undefined) {
    const funded = await invocation.result<Balance>('wallet.fund', { amount })
    return output.result(funded, `Minted play money. The balance is ${formatAmount(funded.balance)}.`)
  }
  const details = await invocation.result<JsonObject>('wallet.address')
  const where = formatTable(
    [],
    [
      ['from another agent', details.address],
      ['from a wallet, in public', details.public_account],
      ...(details.public_purse ? [['for public payments', details.public_purse]] : []),
      details.initial_key
        ? ['its initial key, for the first payment', details.initial_key]
        : ['from a wallet, shielded', 'the npk and vpk that `agent fund --json` prints'],
    ],
  )
  if (amount === undefined) return output.result(details, where)

  const wanted = parseAmount(amount)
  let balance = await invocation.result<Balance>('wallet.balance')
  const target = BigInt(balance.balance) + wanted
  output.note(
    `Send ${formatAmount(wanted)} to the agent:\n${where}\nYou can stop waiting with Ctrl-C: it finds the funds anyway.`,
  )
  while (BigInt(balance.balance) < target) {
    output.progress({ stage: `waiting for ${formatAmount(target - BigInt(balance.balance))}` })
    await sleep(systemClock, FUNDS_POLL_MS)
    balance = await invocation.result<Balance>('wallet.balance')
  }
  output.result(balance, `The funds have arrived. The balance is ${formatAmount(balance.balance)}.`)
}

function describeBudget(budget: JsonObject): string[] {
  const { contact, skill, schedule, available, amount } = withUnits(budget)
  const period = formatSeconds(Number(budget.period_seconds))
  return [`budget for ${contact ?? skill ?? schedule}`, `${available} left of ${amount} in ${period}`]
}

async function isInToken(invocation: Invocation, amount: string): Promise<boolean> {
  const unit = unitIn(amount)?.toUpperCase() ?? LEZ.symbol
  if (unit === LEZ.symbol) return false
  const { tokens = [] } = await invocation.result<{ tokens?: { asset: string }[] }>('meta.status')
  return tokens.some(({ asset }) => asset === unit)
}

function describeToken(token: JsonObject): Json[] {
  const { asset, balance, available, holding, warning } = withUnits(token)
  return [String(asset), String(warning ?? `${balance} (${available} available), in public, at ${holding}`)]
}

function describeSend(result: Json): string {
  const { status, amount, recipient, note } = withUnits(result as JsonObject)
  return status === 'paid_earlier' ? String(note) : `Paid ${amount} to ${recipient}.`
}
