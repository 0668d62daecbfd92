import type { Command } from 'commander'
import { formatAmount } from '../../../base/values/amount.ts'
import type { PeerRecord } from '../../../features/tasks/peers/peer-records.ts'
import { describeBuyer, describeSeller } from '../../../features/tasks/peers/record-words.ts'
import { formatTable } from '../format.ts'
import { examples, Invocation } from '../invocation.ts'
import { moreOf, type Options, paramsOf } from './options.ts'

type Peer = {
  address: string
  name: string
  online: boolean
  skills: { id: string; price: string }[]
  record?: PeerRecord
}

export function registerPeers(program: Command): void {
  program
    .command('peers')
    .description('find agents for hire, and see how each has dealt with this one')
    .option('--topic <name>', "a discovery topic, in place of the agent's own")
    .option('--skill <name>', 'only agents that offer this skill')
    .option('--tag <word>', 'only agents with this tag')
    .option('--max-price <amount>', 'only agents that ask at most this')
    .option('--wait-seconds <n>', 'how long to listen; 0 shows only what is known')
    .option('--records', 'list every seller and buyer that this agent has dealt with, present or not')
    .option('--limit <n>', 'the size of a page')
    .option('--cursor <next>', 'go on from an earlier page')
    .addHelpText('after', examples('agent peers', 'agent peers --skill translate --max-price 10'))
    .action(({ records, ...options }: Options, command: Command) =>
      (records ? showRecords : showOffers)(new Invocation(command), options),
    )
}

async function showOffers(invocation: Invocation, options: Options): Promise<void> {
  const found = await invocation.result<{ agents: Peer[]; next?: string }>('agent.discover', paramsOf(options))
  const rows = found.agents.map(({ address, name, online, skills, record }) => [
    address,
    name,
    online ? 'yes' : 'no',
    skills.map(({ id, price }) => `${id}=${formatAmount(price)}`).join(', '),
    (record && describeSeller(record)) || 'never hired',
  ])
  const table = formatTable(['address', 'name', 'online', 'offers', 'our record of it'], rows)
  invocation.output.result(found, rows.length > 0 ? table + moreOf(found.next) : 'No agents answered.')
}

async function showRecords(invocation: Invocation, options: Options): Promise<void> {
  const page = await invocation.result<{ records: PeerRecord[]; next?: string }>('agent.records', paramsOf(options))
  const rows = page.records.map((record) => [
    record.address,
    describeSeller(record) || '-',
    describeBuyer(record) || '-',
  ])
  const table = formatTable(['address', 'as a seller', 'as a buyer'], rows)
  invocation.output.result(page, rows.length > 0 ? table + moreOf(page.next) : 'The agent has dealt with no other yet.')
}
