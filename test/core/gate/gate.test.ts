import { describe, expect, it } from 'vitest'
import * as z from 'zod'
import { DAY_MS } from '../../../src/base/async/clock.ts'
import { signApproval } from '../../../src/core/gate/approval-terms.ts'
import { MAX_HELD } from '../../../src/core/gate/approvals.ts'
import { startCore } from '../../../src/core/gate/core.ts'
import { crashAndReopen, newIdentity, operator, testCore, withOwner } from '../../support/core.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

const model = (tainted, grant = ['*']) => ({ kind: 'delegate', role: 'model', name: 'chat', grant, tainted })
const peer = { kind: 'peer', address: newIdentity().address }
const rename = (value) => ({ key: 'name', value })

function addSkill(core, name, effect, extra = {}) {
  const runs = []
  core.skills.add({
    name,
    description: name,
    effect,
    input: z.strictObject({ recipient: z.string().optional() }),
    aliases: { to: 'recipient' },
    run: (params) => runs.push(params),
    ...extra,
  })
  return runs
}

describe('input', () => {
  it('takes either spelling of a parameter, and a name in any case', async () => {
    const core = testCore()
    const runs = addSkill(core, 'test.send', 'send')
    await core.gate.call(operator, ' Test.Send ', { to: 'a' })
    expect(runs).toEqual([{ recipient: 'a' }])
    expect(await core.gate.call(operator, 'test.send', { to: 'a', recipient: 'b' })).toMatchObject({
      code: 'invalid_argument',
    })
  })

  it('names the cause of a refusal', async () => {
    const core = testCore()
    expect(await core.gate.call(operator, 'meta.configure', { value: 1 })).toEqual({
      ok: false,
      code: 'invalid_argument',
      error: 'meta.configure: key: Required.',
    })
    expect((await core.gate.call(operator, 'meta.stat', {})).error).toContain('meta.status')
  })

  it('takes arguments up to 1 MiB and 64 deep', async () => {
    const core = testCore()
    addSkill(core, 'test.any', 'read', { input: z.unknown() })
    const nested = (depth) => (depth === 0 ? 1 : [nested(depth - 1)])
    const codeOf = async (params) => (await core.gate.call(operator, 'test.any', params)).code
    expect(await codeOf('x'.repeat(2 ** 20 - 2))).toBeUndefined()
    expect(await codeOf('x'.repeat(2 ** 20 - 1))).toBe('limit_exceeded')
    expect(await codeOf(nested(64))).toBeUndefined()
    expect(await codeOf(nested(65))).toBe('limit_exceeded')
  })
})

describe('permissions', () => {
  it('gives a peer only what is on offer, and hides what is not', async () => {
    const core = testCore()
    addSkill(core, 'test.echo', 'read')
    core.settings.apply({ offers: 'test.echo=5, meta.configure=0' })
    expect((await core.gate.call(peer, 'test.echo', {})).ok).toBe(true)
    for (const name of ['meta.status', 'meta.configure', 'no.such']) {
      expect((await core.gate.call(peer, name, {})).error).toContain('is not on offer')
    }
    expect((await core.gate.call({ kind: 'peer', address: 'anonymous:x' }, 'test.echo', {})).code).toBe('forbidden')
  })

  it('keeps owner skills from everyone else, a former owner included', async () => {
    const core = testCore()
    const runs = addSkill(core, 'test.approve', 'owner')
    const former = withOwner(core)
    const owner = withOwner(core)
    core.settings.apply({ offers: 'test.approve=0' })
    for (const caller of [operator, model(false), peer, former.caller]) {
      expect((await core.gate.call(caller, 'test.approve', {})).code).toBe('forbidden')
    }
    await core.gate.call(owner.caller, 'test.approve', {})
    expect(runs).toHaveLength(1)
  })

  it('holds a delegate to its grant', async () => {
    const core = testCore()
    expect((await core.gate.call(model(false, ['meta.*']), 'meta.status', {})).ok).toBe(true)
    expect((await core.gate.call(model(false, ['meta.skills']), 'meta.status', {})).code).toBe('forbidden')
  })

  it.each(['write', 'send', 'spend', 'settings'])('holds a %s skill once outside text was read', async (effect) => {
    const core = testCore()
    withOwner(core)
    const runs = addSkill(core, 'test.act', effect)
    expect((await core.gate.call(model(true), 'test.act', {})).result.status).toBe('needs_owner_approval')
    expect(runs).toEqual([])
  })

  it('lets the CLI set up an agent with no owner, but never an MCP client', async () => {
    const core = testCore()
    expect((await core.gate.call({ kind: 'operator', door: 'mcp' }, 'meta.configure', rename('a'))).code).toBe(
      'forbidden',
    )
    await core.gate.call({ kind: 'operator', door: 'cli' }, 'meta.configure', rename('b'))
    expect(core.config.name.get()).toBe('b')
  })

  it('lets an operator tighten, and holds a loosening', async () => {
    const core = testCore()
    withOwner(core)
    await core.gate.call(operator, 'meta.configure', { key: 'paused', value: 'Yes' })
    const reply = await core.gate.call(operator, 'meta.configure', { key: 'paused', value: false })
    expect(reply.result.status).toBe('needs_owner_approval')
    expect(core.config.paused.get()).toBe(true)
  })
})

describe('approvals', () => {
  async function held(options) {
    const core = testCore(options)
    const owner = withOwner(core)
    await startCore(core)
    const { approval_id: id } = (await core.gate.call(operator, 'meta.configure', rename('new'))).result
    return { core, owner, id }
  }

  it('survive a crash, and work once', async () => {
    const { core: before, owner, id } = await held()
    const core = await crashAndReopen(before)
    await startCore(core)
    owner.approve(id, core)
    expect(await core.jobs.outcome(id)).toEqual({ ok: true, result: { status: 'configured', name: 'new' } })
    expect(() => owner.approve(id, core)).toThrow('is approved already')
  })

  it('refuse a signature by a stranger, for other terms or for another agent', async () => {
    const { core, owner, id } = await held()
    const { approval } = core.approvals.find(id)
    const self = core.identity.address
    for (const signature of [
      signApproval(newIdentity(), self, approval),
      signApproval(owner.identity, self, { ...approval, terms: { ...approval.terms, params: rename('other') } }),
      signApproval(owner.identity, peer.address, approval),
      'junk',
    ]) {
      expect(() => core.approvals.approve(id, signature)).toThrow("not the owner's signature")
    }
    expect(core.approvals.pending()).toHaveLength(1)
  })

  it('expire with nothing done', async () => {
    const clock = new VirtualClock()
    const { core, owner, id } = await held({ clock })
    await clock.advance(DAY_MS)
    expect((await core.gate.call(operator, 'meta.job', { job_id: id })).result.reply.code).toBe('expired')
    expect(() => owner.approve(id)).toThrow('is expired already')
    expect(core.config.name.get()).not.toBe('new')
  })

  it('are limited to 1,000', async () => {
    const { core } = await held()
    const replies = await Promise.all(
      Array.from({ length: MAX_HELD }, (_, n) => core.gate.call(operator, 'meta.configure', rename(`n${n}`))),
    )
    expect(replies.filter((reply) => !reply.ok)).toMatchObject([{ code: 'limit_exceeded' }])
  })
})

describe('jobs', () => {
  it('take effect once for each key', async () => {
    const core = testCore()
    const runs = addSkill(core, 'test.act', 'send')
    const call = () => core.gate.call(operator, 'test.act', {}, { key: 'k' })
    const replies = [...(await Promise.all([call(), call()])), await call()]
    expect(replies).toEqual(Array(3).fill({ ok: true, result: 1 }))
    expect(runs).toHaveLength(1)
  })

  it.each([
    [true, { ok: true }, 1],
    [false, { code: 'interrupted' }, 0],
  ])('after a crash run again only if resumable (%s)', async (resumable, reply, runCount) => {
    const before = testCore()
    addSkill(before, 'test.act', 'send', { resumable, run: () => new Promise(() => {}) })
    void before.gate.call(operator, 'test.act', {}, { key: 'k' })
    await before.store.durable()
    const core = await crashAndReopen(before)
    const runs = addSkill(core, 'test.act', 'send', { resumable })
    await startCore(core)
    expect(await core.jobs.outcome('k')).toMatchObject(reply)
    expect(runs).toHaveLength(runCount)
  })
})
