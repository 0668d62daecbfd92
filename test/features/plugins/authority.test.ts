import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import * as z from 'zod'
import type { Caller } from '../../../src/base/values/caller.ts'
import { operatorKey } from '../../../src/core/gate/jobs.ts'
import { testNetwork } from '../../support/agents.ts'
import { operator, tempDir, withOwner } from '../../support/core.ts'
import { agentWith, script, writeFiles } from '../../support/skills.ts'

/** Calls whatever it is asked to. */
const relay = script(
  'relay',
  'return context.call(params.skill, params.params).catch(({ code, message }) => ({ code, message }))',
)

async function sellerOf(grant, network = testNetwork()) {
  const skills_dir = writeFiles(tempDir(), { 'relay.mjs': relay })
  return network.agent({ settings: { skills_dir, offers: 'relay=0', skill_grants: { relay: grant } } })
}

describe('a skill acts for whoever drives it', () => {
  it("so a buyer reaches its own files through it, and none of the seller's", async () => {
    const network = testNetwork()
    const [seller, buyer] = await Promise.all([sellerOf(['storage.*'], network), network.agent()])
    const hire = async (skill, params) =>
      (await buyer.call('agent.task', { agent_address: seller.address, skill: 'relay', params: { skill, params } }))
        .result
    const { address } = await seller.call('storage.upload', { label: 'diary', data: 'private' })
    expect(await seller.call('relay', { skill: 'storage.read', params: { address } })).toMatchObject({
      data: 'private',
    })

    for (const skill of ['storage.read', 'storage.download', 'storage.remove']) {
      expect(await hire(skill, { address })).toMatchObject({ code: 'not_found' })
    }
    expect((await hire('storage.upload', { label: 'a', path: 'a.txt' })).message).toBe('A peer cannot name a path.')
    const own = await hire('storage.upload', { label: 'mine', data: 'hello' })
    expect(await hire('storage.read', { address: own.address })).toMatchObject({ data: 'hello' })
    expect((await hire('storage.list', {})).objects).toMatchObject([{ label: 'mine' }])
  })

  it("so a buyer can follow its own held request through it, and no job of the seller's", async () => {
    const { core } = await sellerOf(['meta.job', 'messaging.create_group'])
    const owner = withOwner(core)
    const ask = async (address, skill, params) =>
      (await core.gate.call({ kind: 'peer', address }, 'relay', { skill, params })).result
    const job_id = operatorKey('nightly')
    await core.gate.call(operator, 'storage.upload', { label: 'diary', data: 'private' }, { key: job_id })
    expect((await core.gate.call(operator, 'meta.job', { job_id })).result).toMatchObject({ status: 'completed' })
    expect(await ask('logos1buyer', 'meta.job', { job_id })).toMatchObject({ code: 'not_found' })

    const held = await ask('logos1buyer', 'messaging.create_group', { members: [owner.identity.address] })
    const own = { job_id: held.approval_id }
    expect(await ask('logos1buyer', 'meta.job', own)).toMatchObject({ status: 'needs_owner_approval' })
    expect(await ask('logos1other', 'meta.job', own)).toMatchObject({ code: 'not_found' })
  })

  it('so what outside text asks of it waits for the owner, once', async () => {
    const { core } = await sellerOf(['storage.upload', 'messaging.create_group'])
    const owner = withOwner(core)
    const model: Caller = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: false }
    const upload = { skill: 'storage.upload', params: { label: 'a', data: 'b' } }
    const call = async (caller, params = upload) => (await core.gate.call(caller, 'relay', params)).result
    const held = { status: 'needs_owner_approval' }
    expect(await call(model)).toHaveProperty('address')
    const group = { skill: 'messaging.create_group', params: { members: [owner.identity.address] } }
    expect(await call({ kind: 'peer', address: 'logos1buyer' }, group)).toMatchObject(held)

    const { approval_id } = await call({ ...model, tainted: true })
    owner.approve(approval_id)
    expect((await core.jobs.outcome(approval_id)).result).toHaveProperty('address')

    core.settings.apply({ standing_grants: [{ skill: 'relay', params: upload }] })
    const nested = await call({ ...model, tainted: true })
    expect(core.approvals.find(nested.approval_id).approval.requested_by).toBe('a skill (relay)')
  })

  it('so a process that has served one buyer serves nobody else', async () => {
    const remember = `const seen = []\n${script('a', 'seen.push(params.n); return seen')}`
    const { core, call } = await agentWith({ 'a.mjs': remember }, { offers: 'a=0' })
    const as = async (address, n) => (await core.gate.call({ kind: 'peer', address }, 'a', { n })).result
    expect([await as('one', 1), await as('two', 2), await as('one', 3)]).toEqual([[1], [2], [1, 3]])
    expect((await call('a', { n: 4 })).result).toEqual([4])
  })
})

describe('a grant', () => {
  const status = { skill: 'meta.status' }
  const notThatFile = { result: { message: expect.stringContaining('not the one that was granted') } }

  it('does not pass to other content with the same name, until the owner gives it again', async () => {
    const { call, core, folder } = await agentWith({ 'a.mjs': relay }, { skill_grants: { relay: ['meta.status'] } })
    const owner = withOwner(core)
    expect(await call('relay', status)).toMatchObject({ result: { network: 'local' } })
    writeFiles(folder, { 'a.mjs': `${relay}\n// edited` })
    await call('meta.reload')
    expect(await call('relay', status)).toMatchObject(notThatFile)
    expect(JSON.stringify(await call('meta.doctor'))).toContain('set skill_grants again')

    const again = { key: 'skill_grants', value: { relay: ['meta.status'] } }
    expect((await call('meta.configure', again)).result.status).toBe('needs_owner_approval')
    await core.gate.call(owner.caller, 'meta.configure', again)
    expect(await call('relay', status)).toMatchObject({ result: { network: 'local' } })
  })

  it('ends when a file that the script can import changes', async () => {
    const files = { 'a/skill.mjs': relay, 'a/lib/helper.mjs': '', 'a/notes.txt': '' }
    const { call, folder } = await agentWith(files, { skill_grants: { relay: ['meta.status'] } })
    const callAfter = async (change) => {
      writeFiles(folder, change)
      await call('meta.reload')
      return call('relay', status)
    }
    expect(await callAfter({ 'a/notes.txt': 'edited' })).toMatchObject({ result: { network: 'local' } })
    expect(await callAfter({ 'a/lib/helper.mjs': '// edited' })).toMatchObject(notThatFile)
  })

  it('that went by name is tied to the file that has the name at the upgrade, or else to none', async () => {
    const old = await testNetwork().agent()
    old.core.store.cell('setting.skill_grants', z.any()).set({ relay: ['meta.status'], gone: ['meta.status'] })
    await old.stop()
    const folder = writeFiles(join(old.home, 'skills'), { 'a.mjs': relay })
    const upgraded = await old.restart()
    expect(await upgraded.reply('relay', status)).toMatchObject({ result: { network: 'local' } })
    await upgraded.stop()

    writeFiles(folder, { 'a.mjs': `${relay}\n// edited`, 'b.mjs': relay.replace('relay', 'gone') })
    const later = await old.restart()
    for (const name of ['relay', 'gone']) expect(await later.reply(name, status)).toMatchObject(notThatFile)
  })
})
