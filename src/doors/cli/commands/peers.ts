import type { Command } from 'commander'
import { SECOND_MS, sleep, systemClock } from '../../../base/async/clock.ts'
import { formatAmount } from '../../../base/values/amount.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { didYouMean } from '../../../base/values/nearest.ts'
import { oneLine } from '../../../base/values/text.ts'
import type { Names } from '../../../core/gate/names.ts'
import type { PeerRecord } from '../../../features/tasks/peers/peer-records.ts'
import { describeBuyer, describeSeller } from '../../../features/tasks/peers/record-words.ts'
import { formatTable } from '../format.ts'
import { examples, Invocation } from '../invocation.ts'
import { namesAt } from './contacts.ts'
import { moreOf, type Options, paramsOf } from './options.ts'

type Peer = {
  address: string
  name: string
  online: boolean
  skills: { id: string; price: string }[]
  record?: PeerRecord
}
type Found = { agents: Peer[]; next?: string }

const WATCH_EVERY_MS = SECOND_MS

export function registerPeers(program: Command): void {
  program
    .command('peers')
    .description('find agents for hire, and see how each has dealt with this one')
    .option('--topic <name>', "a discovery topic, in place of the agent's own")
    .option('--skill <name>', 'only agents that offer this skill')
    .option('--tag <word>', 'only agents with this tag')
    .option('--max-price <amount>', 'only agents that ask at most this')
    .option('--wait-seconds <n>', 'how long to listen; 0 shows only what is known')
    .option('--watch', 'keep running, and print a line whenever an agent comes or goes')
    .option('--records', 'list every seller and buyer that this agent has dealt with, present or not')
    .option('--limit <n>', 'the size of a page')
    .option('--cursor <next>', 'go on from an earlier page')
    .addHelpText('after', examples('agent peers', 'agent peers --skill translate --max-price 0.5LEZ'))
    .action(({ records, watch, ...options }: Options, command: Command) =>
      (records ? showRecords : watch ? watchPresence : showOffers)(new Invocation(command), options),
    )
}

async function showOffers(invocation: Invocation, options: Options): Promise<void> {
  const found = await invocation.result<Found>('agent.discover', paramsOf(options))
  const names = await namesAt(invocation)
  const rows = found.agents.map((peer) => [
    peer.address,
    nameOf(peer, names),
    peer.online ? 'yes' : 'no',
    offersOf(peer),
    (peer.record && describeSeller(peer.record)) || 'never hired',
  ])
  const table = formatTable(['address', 'name', 'online', 'offers', 'our record of it'], rows)
  invocation.output.result(found, rows.length > 0 ? table + moreOf(found.next) : await whyNone(invocation, options))
}

/** Anyone can put any name on a card, so such a name is shown as the claim that it is. */
function nameOf({ address, name }: Peer, names: Names): string {
  return names.book.labelOf(address) ?? `calls itself ${JSON.stringify(name)}`
}

function offersOf({ skills }: Peer): string {
  return skills.map(({ id, price }) => `${id}=${formatAmount(price)}`).join(', ')
}

async function whyNone(invocation: Invocation, { topic, skill }: Options): Promise<string> {
  const { agents } = await invocation.result<Found>('agent.discover', { topic, wait_seconds: 0, limit: 1000 })
  if (agents.length === 0) return 'No agents answered.'
  const offered = agents.flatMap(({ skills }) => skills.map(({ id }) => id))
  const wanted = String(skill).trim().toLowerCase()
  if (skill === undefined || offered.includes(wanted)) return 'Agents answered, but none fits. `agent peers` lists all.'
  return `No agent offers ${wanted}.${didYouMean(wanted, offered) || ' `agent peers` lists what is on offer.'}`
}

/** Prints a line whenever an agent comes, goes or changes its offers, until the user stops it. */
async function watchPresence(invocation: Invocation, options: Options): Promise<void> {
  const { output } = invocation
  const names = await namesAt(invocation)
  let present = new Map<string, Peer>()
  const tell = (peer: Peer, online: boolean): void => {
    const time = new Date().toISOString()
    const news = online ? `is online: ${offersOf(peer)}` : 'is offline'
    output.result(
      { time, ...peer, online },
      oneLine(`${time.slice(11, 19)}Z  ${peer.address} (${nameOf(peer, names)}) ${news}`),
    )
  }
  output.note('Watching who comes and goes. Ctrl-C stops.')
  // Only the first look asks the network. After it, the agent hears announcements by itself.
  for (let params = paramsOf(options); ; params = { ...params, wait_seconds: 0 }) {
    const now = await whoIsOnline(invocation, params)
    for (const [address, peer] of present) if (!now.has(address)) tell(peer, false)
    for (const [address, peer] of now) {
      const before = present.get(address)
      if (!before || offersOf(before) !== offersOf(peer)) tell(peer, true)
    }
    present = now
    await sleep(systemClock, WATCH_EVERY_MS)
  }
}

async function whoIsOnline(invocation: Invocation, params: JsonObject): Promise<Map<string, Peer>> {
  const online = new Map<string, Peer>()
  let cursor: string | undefined
  do {
    const page: Found = await invocation.result<Found>('agent.discover', { ...params, limit: 1000, cursor })
    for (const peer of page.agents) if (peer.online) online.set(peer.address, peer)
    cursor = page.agents.some((peer) => peer.online) ? page.next : undefined
  } while (cursor)
  return online
}

async function showRecords(invocation: Invocation, options: Options): Promise<void> {
  const page = await invocation.result<{ records: PeerRecord[]; next?: string }>('agent.records', paramsOf(options))
  const names = await namesAt(invocation)
  const rows = page.records.map((record) => [
    names.inText(record.address),
    describeSeller(record) || '-',
    describeBuyer(record) || '-',
  ])
  const table = formatTable(['address', 'as a seller', 'as a buyer'], rows)
  invocation.output.result(page, rows.length > 0 ? table + moreOf(page.next) : 'The agent has dealt with no other yet.')
}
