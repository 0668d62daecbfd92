import { describe, expect, onTestFinished, test } from 'vitest'
import { USE_CASES } from '../../src/doors/cli/demo/use-cases.ts'
import { startScriptedModel } from '../../src/features/mind/scripted-model.ts'
import { parseId } from '../../src/networks/logos/wallet/ids.ts'
import { realStage } from './stage/stage.ts'

/** The token program's instruction that opens an empty holding of a token. */
const INITIALIZE_ACCOUNT = 3

/**
 * The demo's DAO needs a governance program, which no real chain has. Here the token program keeps the ballot: a
 * proposal is a token with the proposal's title as its name, and opening a holding of it is a vote in favour.
 */
async function daoOnTokenProgram({ agent, chain, say }: Awaited<ReturnType<typeof realStage>>) {
  const newAccount = async () => /Public\/\w+/.exec(await chain.wallet.run('account', 'new', 'public'))[0]
  const [proposal, supply] = [await newAccount(), await newAccount()]
  const title = 'Plant trees in the park'
  const ballot = { skill: 'strategy.run', params: { name: 'vote', args: { proposal } } }
  const model = await startScriptedModel(({ prompt, results }) =>
    results.length === 0 && prompt.includes(Buffer.from(title).toString('hex'))
      ? { calls: [ballot] }
      : { text: 'Done.' },
  )
  onTestFinished(() => model.close())

  const delegate = await agent('delegate', 10, { per_tx_limit: 1, model: 'scripted', model_url: model.url })
  const accounts = [{ name: 'proposal', allowed: [proposal] }, 'self']
  const strategy = { name: 'vote', program_id: 'token', variant: INITIALIZE_ACCOUNT, accounts, fields: [] }
  await delegate.command('strategy.define', strategy)
  const grant = { skill: 'strategy.run', params: { name: 'vote', args: { $any: true } }, only_for: 'watch:dao' }
  await delegate.command('meta.configure', { key: 'standing_grants', value: [grant] })
  const prompt = 'Vote for proposals that make the town greener.'
  await delegate.command('watch.add', { name: 'dao', account: proposal, field: 'state.data', every_seconds: 1, prompt })
  say('The owner gave the agent a policy, and a standing grant to vote and do nothing else.')

  const token = [`--definition-account-id=${proposal}`, `--supply-account-id=${supply}`, `--name=${title}`]
  await chain.wallet.transact('token', 'new', ...token, '--total-supply=1')
  const holding = async () =>
    (await delegate.call('program.query', { program_id: 'token', account: 'self' })).state.data
  await expect.poll(holding).toContain(parseId(proposal))
  say(`"${title}" was proposed. The agent saw it, asked its model, and voted on the chain.`)
}

describe('use case', () => {
  for (const { name, play } of USE_CASES) {
    test(name, async ({ task }) => {
      const stage = await realStage()
      await (name === 'dao' ? daoOnTokenProgram : play)(stage)
      const record = await stage.record()
      // A use case makes its own checks, and tells of each step that has passed them.
      expect(record.steps).not.toEqual([])
      Object.assign(task.meta, record)
    })
  }
})
