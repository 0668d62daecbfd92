import { describe, expect, it } from 'vitest'
import * as z from 'zod'
import { AgentError } from '../../../src/base/values/errors.ts'
import { broadcastEvents } from '../../../src/doors/module/broadcast.ts'
import { moduleMethods } from '../../../src/doors/module/methods.ts'
import { nameArguments } from '../../../src/doors/module/positional.ts'
import { testCore } from '../../support/core.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

const CID = 'zDvZRwzm755VW6ojS1hv7tunGukCdrE1ers9dfyCyGtNHnBDwkTV'

function slowModule(effect = 'read') {
  const clock = new VirtualClock()
  const core = testCore({ clock })
  const work = Promise.withResolvers()
  core.skills.add({ name: 'slow', description: '', effect, input: z.strictObject({}), run: () => work.promise })
  const events = []
  broadcastEvents(core, (name, args) => events.push([name, ...args]))
  const answer = moduleMethods({ core: () => core }, clock)
  const call = (id, method, ...args) => answer(id, method, JSON.stringify(args))
  const job = async (job_id) =>
    (await clock.until(call(9, 'invokeSkillJson', 'meta.job', JSON.stringify({ job_id })))).result
  return { clock, work, events, answer, call, job }
}

describe('module methods', () => {
  it.each(['read', 'spend'])(
    'turn a %s that lasts 15 s into a job, and announce its end without its result',
    async (effect) => {
      const { clock, work, events, call, job } = slowModule(effect)
      const { result } = await clock.until(call(1, 'invokeSkillJson', 'slow'))
      expect(result).toEqual({ status: 'running', job_id: expect.any(String) })
      expect(clock.elapsedMs()).toBeGreaterThanOrEqual(15_000)
      expect(clock.elapsedMs()).toBeLessThan(17_000)
      const { job_id } = result
      expect(await job(job_id)).toMatchObject({ status: 'running' })
      work.resolve({ data: 'private' })
      await clock.advance(1)
      expect(await job(job_id)).toMatchObject({ status: 'completed', reply: { result: { data: 'private' } } })
      expect(events).toEqual([['job_finished', job_id, JSON.stringify({ job_id, status: 'completed' })]])
    },
  )

  it.each([
    [(work) => work.resolve({ status: 'private', address: 'private' }), { result: { status: 'finished' } }],
    [(work) => work.resolve({ address: CID, data: 'private' }), { result: { address: CID } }],
    [(work) => work.resolve({ status: 'executed', amount: 'private' }), { result: { status: 'executed' } }],
    [(work) => work.reject(new AgentError('not_found', 'private')), { code: 'not_found' }],
  ])('keep all but the state out of a reply that will be broadcast', async (end, expected) => {
    const { clock, work, call, job } = slowModule()
    const pending = call(1, 'invokeSkillJson', 'slow')
    await clock.advance(2499)
    expect(await call(2, 'makeReplyPublic', 1)).toEqual({ ok: false })
    await clock.advance(1)
    expect(await call(2, 'makeReplyPublic', 1)).toEqual({ ok: true })
    end(work)
    const reply = await clock.until(pending)
    expect(reply).toMatchObject(expected)
    expect(JSON.stringify(reply)).not.toContain('private')
    expect(JSON.stringify(await job(JSON.stringify(reply).match(/module-[\w-]+/)[0]))).toContain('private')
    expect(await call(3, 'makeReplyPublic', 1)).toEqual({ ok: false })
  })

  it('refuse what is no call', async () => {
    const { answer, call } = slowModule()
    expect(await call(1, 'constructor')).toMatchObject({ code: 'unsupported' })
    for (const text of ['', '{}', '[1]', '["slow","{"]']) {
      expect(await answer(1, 'invokeSkillJson', text)).toMatchObject({ code: 'invalid_argument' })
    }
  })

  it('read positional arguments as people type them, and refuse an amount that the host has rounded', () => {
    for (const members of [' ["a","b"]', 'a, b', ['a', 'b']]) {
      expect(nameArguments(['members'], [members])).toEqual({ members: ['a', 'b'] })
    }
    expect(nameArguments(['message', 'path', 'value'], ['[1]', '', ''])).toEqual({ message: '[1]', value: '' })
    expect(() => nameArguments(['amount'], [1e30])).toThrow('str:')
  })
})
