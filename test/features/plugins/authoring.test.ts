import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { testNetwork } from '../../support/agents.ts'
import { tempDir } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'
import { agentWith, needsSandbox, script, writeFiles } from '../../support/skills.ts'

it('`agent skill` makes a skill, runs it, and shows its output and where it failed', async () => {
  const home = testMachine().home('agent')
  await home.up()
  const { folder, file } = await home.json('skill', 'new', 'Text.Shout')
  const test = () => home.run(['skill', 'test', 'text.shout', '{"text":"hi"}'])
  expect(await test()).toEqual({ code: 0, stdout: expect.stringContaining('HI'), stderr: 'Changing 2 characters.\n' })

  const source = readFileSync(file, 'utf8')
  writeFiles(folder, { 'skill.mjs': source.replace('toUpperCase()', 'toUpperCase(,)') })
  expect(await test()).toMatchObject({ code: 1, stderr: expect.stringMatching(/skill\.mjs:12\n.*did not load/s) })
  writeFiles(folder, {
    'skill.mjs': `import shout from 'shout'\n${source.replace('text.toUpperCase()', 'shout(text)')}`,
    'node_modules/shout/index.js': `module.exports = () => { throw new Error('No voice.') }`,
  })
  const trace = /Error: No voice\.\n.*shout\/index\.js:1.*skill\.mjs:13/s
  expect(await test()).toMatchObject({ code: 1, stderr: expect.stringMatching(trace) })
  expect((await home.run(['skill', 'logs', 'text.shout'])).stdout).toMatch(trace)

  const refusal = async (...args) => JSON.parse((await home.run(['skill', ...args, '--json'])).stdout).code
  expect(await refusal('new', 'text.shout')).toBe('conflict')
  expect(await refusal('new', '../up')).toBe('invalid_argument')
  expect(await refusal('test', 'wallet.balance')).toBe('not_found')
})

it('`agent skill new --command` makes a wrapped command that works', async (test) => {
  needsSandbox(test)
  const home = testMachine().home('agent')
  await home.up(['--skills-dir', tempDir()])
  await home.json('skill', 'new', 'shout', '--command')
  expect((await home.json('skill', 'test', 'shout', '{"text":"hi"}')).result).toEqual({ output: 'HI' })
})

it('a skill that did not load tells a person why, is not on offer, and loads once its package is there', async () => {
  const source = `import 'absent'\n${script('csv.sum', 'return 1')}`
  const { call, core, folder } = await agentWith({ 'sum/skill.mjs': source }, { offers: 'csv.sum=0' })
  expect((await call('csv.sum')).error).toMatch(/^csv.sum did not load. sum\/skill.mjs: Cannot find package 'absent'/)
  const model = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: false }
  expect((await core.gate.call(model, 'csv.sum', {})).error).toBe('csv.sum did not load.')
  expect((await core.gate.call(model, 'meta.skill_logs', { skill: 'csv.sum' })).code).toBe('forbidden')
  expect((await core.gate.call({ kind: 'peer', address: 'buyer' }, 'csv.sum', {})).error).toContain('is not on offer')
  writeFiles(join(folder, 'sum'), { 'node_modules/absent/index.js': '' })
  await expect.poll(async () => (await call('csv.sum')).result).toBe(1)
})

it('a buyer is told what was wrong with its input, and nothing of any other failure', async () => {
  const body = `throw params.bad ? context.badInput('Row 3 has no price.') : new Error('The key is hush.')`
  const inline = { name: 'b', description: 'A test.', run: new Function('params', 'context', body) }
  const network = testNetwork()
  const settings = { skills_dir: writeFiles(tempDir(), { 'a.mjs': script('a', body) }), offers: 'a=0,b=0' }
  const [seller, buyer] = await Promise.all([network.agent({ settings, skills: [inline] }), network.agent()])
  for (const skill of ['a', 'b']) {
    const hire = async (params) =>
      JSON.stringify(await buyer.reply('agent.task', { agent_address: seller.address, skill, params }))
    expect(await hire({ bad: true })).toContain('Row 3 has no price.')
    expect(await hire({})).not.toContain('hush')
    expect(JSON.stringify(await seller.call('meta.skill_logs', { skill }))).toContain('Error: The key is hush.')
  }
})

it('what a skill prints is kept within bounds', async () => {
  const { call, core } = await agentWith({ 'a.mjs': script('a', `console.log('line\\n'.repeat(30_000))`) })
  await call('a')
  const lastLine = async () => (await call('meta.skill_logs', { skill: 'a.mjs', limit: 1 })).result.lines[0]?.text
  await expect.poll(lastLine).toBe('(The rest of what this call printed is left out.)')
  expect(core.store.count('SELECT count(*) FROM skill_logs')).toBe(1000)
})
