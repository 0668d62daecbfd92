import { randomBytes } from 'node:crypto'
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import { startScriptedModel } from '../../../features/mind/scripted-model.ts'
import { type Actor, check, checkSoon, type Stage } from './stage.ts'

export type UseCase = { name: string; title: string; play(stage: Stage): Promise<void> }

export const USE_CASES: readonly UseCase[] = [
  { name: 'vault', title: 'File vault', play: vault },
  { name: 'notary', title: 'Notary', play: notary },
  { name: 'marketplace', title: 'Paid marketplace, with a refund and an approval', play: marketplace },
  { name: 'alerter', title: 'On-chain alerter', play: alerter },
  { name: 'dao', title: 'DAO voting delegate (the model is a scripted one)', play: dao },
  { name: 'pipeline', title: 'Multi-agent pipeline', play: pipeline },
]

async function vault({ agent, owner, dir, say }: Stage): Promise<void> {
  const keeper = await agent('keeper', 0)
  const [original, copy] = [join(dir, 'photos.bin'), join(dir, 'photos-again.bin')]
  const content = randomBytes(3 * 1024 * 1024)
  await writeFile(original, content)
  const { address } = await owner.put(original, { agent: keeper.address, label: 'photos' })
  const { objects } = await keeper.call<{ objects: JsonObject[] }>('storage.list')
  check(
    "The vault's labels",
    objects.map(({ label }) => label),
    ['photos'],
  )
  say(`The owner stored 3 MiB, encrypted, as ${address}.`)
  await owner.get(address, copy, { agent: keeper.address })
  check('Whether the copy equals the original', content.equals(await readFile(copy)), true)
  say('It came back byte for byte.')
}

async function notary({ agent, say }: Stage): Promise<void> {
  const [stamper, stranger] = await Promise.all([agent('notary', 10, { per_tx_limit: 1 }), agent('stranger', 0)])
  const data = 'I leave the cat to my sister.'
  const { receipt, time } = await stamper.call('notary.stamp', { data })
  const isValid = async (text: string): Promise<unknown> =>
    (await stranger.call('notary.verify', { receipt, data: text })).valid
  check('The verdict on the document', await isValid(data), true)
  say(`A document was stamped on the chain at ${time}, and an agent with no funds verified the receipt.`)
  check('The verdict on an altered document', await isValid(data.replace('sister', 'lawyer')), false)
  say('An altered document did not verify.')
}

async function marketplace(stage: Stage): Promise<void> {
  const { agent, owner, say } = stage
  const skills_dir = await skillsFolder(stage, {
    divide: `({ a, b }) => { if (b === 0) throw new Error('Division by zero.'); return a / b }`,
  })
  const [seller, buyer] = await Promise.all([
    agent('seller', 0, { skills_dir, offers: { divide: 5, 'agent.echo': 60 } }),
    agent('buyer', 100, { per_tx_limit: 10, per_period_limit: 100 }),
  ])
  const balances = (): Promise<unknown> => Promise.all([buyer, seller].map(balanceOf))
  await checkSoon(stage, 'The sellers found', () => sellersOf(buyer, 'divide'), [seller.address])
  const hire = (skill: string, params: Json): Promise<JsonObject> =>
    buyer.call('agent.task', { agent_address: seller.address, skill, params })

  const done = await hire('divide', { a: 84, b: 2 })
  check('The task', [done.state, done.result, done.paid], ['completed', 42, '5'])
  await checkSoon(stage, 'The balances', balances, ['95', '5'])
  say('The buyer found a seller and paid 5 nanoLEZ of its 100 for a task, with no owner involved.')

  check('The failing task', (await hire('divide', { a: 1, b: 0 })).state, 'failed')
  await checkSoon(stage, 'The balances after the refund', balances, ['95', '5'])
  say('A second task failed, and its payment came back.')

  const held = await hire('agent.echo', { text: 'worth it' })
  check('A task over the limit', [held.status, await balances()], ['needs_owner_approval', ['95', '5']])
  await owner.approve(String(held.approval_id), { agent: buyer.address })
  await checkSoon(stage, 'The balances after the approval', balances, ['35', '65'])
  say('A task at 60 nanoLEZ was over the limit of 10 nanoLEZ, and waited until the owner approved.')
}

async function alerter(stage: Stage): Promise<void> {
  const { agent, owner, say } = stage
  const [watcher, payer] = await Promise.all([agent('watcher', 0), agent('payer', 100, { per_tx_limit: 50 })])
  const { signer: account } = await watcher.call('wallet.address')
  await watcher.command('watch.add', { name: 'treasury', account, field: 'state.balance', every_seconds: 1 })
  say(`The agent watches the public account ${account}.`)
  check('The payment', (await payer.call('wallet.send', { recipient: account, amount: 42 })).status, 'executed')
  const alert = async (): Promise<string | undefined> =>
    (await owner.notices()).find(({ text }) => text.includes('treasury') && text.includes('42'))?.text
  await checkSoon(stage, 'Whether the owner was told', async () => (await alert()) !== undefined, true)
  say(`Someone paid 42 nanoLEZ into it, and the owner was told: ${await alert()}`)
}

async function dao(stage: Stage): Promise<void> {
  const { agent, say } = stage
  const proposal = `park-${randomBytes(4).toString('hex')}`
  const ballot = { name: 'vote', args: { proposal: `seed:${proposal}`, approve: true } }
  const model = await startScriptedModel(({ prompt, results }) =>
    results.length === 0 && prompt.includes('Plant trees')
      ? { calls: [{ skill: 'strategy.run', params: ballot }] }
      : { text: 'Done.' },
  )
  try {
    const [proposer, delegate] = await Promise.all([
      agent('proposer', 10, { per_tx_limit: 1 }),
      agent('delegate', 10, { per_tx_limit: 1, model: 'scripted', model_url: model.url }),
    ])
    const query = { program_id: 'governance', params: { seed: proposal } }
    await delegate.command('strategy.define', {
      name: 'vote',
      program_id: 'governance',
      variant: 1,
      accounts: [{ name: 'proposal', allowed: ['seed:*'] }, 'self'],
      fields: [{ name: 'approve', type: 'bool' }],
    })
    const grant = { skill: 'strategy.run', params: { name: 'vote', args: { $any: true } }, only_for: 'watch:dao' }
    await delegate.command('meta.configure', { key: 'standing_grants', value: [grant] })
    const prompt = 'Vote for proposals that make the town greener, and against all others.'
    await delegate.command('watch.add', {
      name: 'dao',
      program_id: 'governance',
      query: query.params,
      field: 'state.value.title',
      every_seconds: 1,
      prompt,
    })
    say('The owner gave the agent a policy, and a standing grant to vote and do nothing else.')

    const instruction = { variant: 0, fields: [{ type: 'string', value: 'Plant trees in the park' }] }
    await proposer.call('program.call', {
      program_id: 'governance',
      accounts: [`seed:${proposal}`, 'self'],
      instruction,
    })
    const yesVotes = async (): Promise<string> =>
      String((await proposer.call<{ state: { value: JsonObject } }>('program.query', query)).state.value.yes)
    await checkSoon(stage, 'The votes in favour', yesVotes, '1')
    say('"Plant trees in the park" was proposed. The agent saw it, asked its model, and voted yes on the chain.')
  } finally {
    await model.close()
  }
}

async function pipeline(stage: Stage): Promise<void> {
  const { agent, say } = stage
  const skills_dir = await skillsFolder(stage, {
    words: '({ text }) => text.toLowerCase().match(/\\p{L}+/gu)',
    commonest:
      '({ words }) => words.toSorted((a, b) => words.filter((w) => w === b).length - words.filter((w) => w === a).length)[0]',
  })
  const [cheap, dear, ranker, boss] = await Promise.all([
    agent('cheap-splitter', 0, { skills_dir, offers: { words: 2 } }),
    agent('dear-splitter', 0, { skills_dir, offers: { words: 9 } }),
    agent('ranker', 0, { skills_dir, offers: { commonest: 3 } }),
    agent('boss', 100, { per_tx_limit: 10, per_period_limit: 20 }),
  ])
  const found = async (): Promise<number[]> =>
    Promise.all(['words', 'commonest'].map(async (skill) => (await sellersOf(boss, skill)).length))
  await checkSoon(stage, 'The sellers found', found, [2, 1])
  const step = async (skill: string, params: Json): Promise<Json | undefined> =>
    (await boss.call('agent.delegate', { skill, params, strategy: 'cheapest', budget: 10 })).result
  const words = await step('words', { text: 'A rose is a rose is a rose, said the rose.' })
  check('The commonest word', await step('commonest', { words }), 'rose')
  await checkSoon(stage, 'The balances', () => Promise.all([boss, cheap, dear, ranker].map(balanceOf)), [
    '95',
    '2',
    '0',
    '3',
  ])
  say('One agent hired the cheaper of two to split a text, and a third to rank the words: "rose", for 2 and 3 nanoLEZ.')
}

async function balanceOf(actor: Actor): Promise<Json | undefined> {
  return (await actor.call('wallet.balance')).balance
}

async function sellersOf(buyer: Actor, skill: string): Promise<string[]> {
  return (await buyer.call<{ agents: { address: string }[] }>('agent.discover', { skill })).agents.map(
    ({ address }) => address,
  )
}

/** Writes a skill file for each function's source. */
async function skillsFolder({ dir }: Stage, sources: Record<string, string>): Promise<string> {
  const folder = join(dir, 'skills')
  await mkdir(folder, { recursive: true })
  for (const [name, run] of Object.entries(sources)) {
    await writeFile(
      join(folder, `${name}.mjs`),
      `export default { name: '${name}', description: 'For the demo.', run: ${run} }\n`,
    )
  }
  return folder
}
