import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { AgentError } from '../../../src/base/values/errors.ts'
import { parseCommand, render } from '../../../src/features/mind/commands.ts'
import { MAX_CALLS_PER_ROUND } from '../../../src/features/mind/loop.ts'
import { MAX_MESSAGE_CHARACTERS } from '../../../src/features/mind/owner-chat.ts'
import { MAX_OPEN_TURNS } from '../../../src/features/mind/turns.ts'
import { operator } from '../../support/core.ts'
import { obedient, plan, testMind } from '../../support/mind.ts'

const HELD = plan(['test.act', { n: 1 }], ['test.read'], ['test.act', { n: 2 }])

describe('a turn', () => {
  test('runs several rounds, and leaves a trace and a history', async () => {
    const mind = await testMind()
    const message = plan(['test.act', { n: 1 }], ['test.act', { n: 2 }])
    const { turn_id, reply } = await mind.say(message)
    expect(mind.effects).toEqual([{ n: 1 }, { n: 2 }])
    const { rounds } = await mind.call('turn.trace', { turn_id })
    expect(rounds[1].calls).toEqual([{ skill: 'test.act', params: { n: 2 }, reply: { ok: true, result: 'done' } }])
    expect((await mind.call('chat.history')).messages).toMatchObject([
      { role: 'owner', text: message },
      { role: 'agent', text: reply, outside_text: false },
    ])
  })

  test('is given the layers of the constitution in order', async () => {
    const mind = await testMind({ settings: { instructions: 'Speak French.' } })
    await mind.say(plan(['notes.write', { text: 'Rent is due.' }], ['memory.remember', { text: 'The cat is Tom.' }]))
    await mind.say('How are the cats?')
    const { messages } = mind.model.requests.at(-1).body
    expect(messages[0].content).toMatch(/# Rules.*Speak French.*Rent is due/s)
    expect(messages.at(-1).content).toMatch(/^<context>.*The cat is Tom.*How are the cats/s)
  })

  test('has bounded rounds and calls', async () => {
    const mind = await testMind({ settings: { turn_rounds: 3 } })
    expect((await mind.say(plan(['test.act'], ['test.act']))).state).toBe('completed')
    await expect(mind.say(plan(['test.act'], ['test.act'], ['test.act']))).rejects.toThrow('limit of 3 rounds')
    expect((await mind.call('chat.history')).messages.at(-1).text).toContain('Done before that: test.act')

    const many = ({ prompt, results }) =>
      results.length > 0 ? { text: 'ok' } : { calls: Array(Number(prompt)).fill({ skill: 'test.act', params: {} }) }
    const greedy = await testMind({ script: many })
    await expect(greedy.say(String(MAX_CALLS_PER_ROUND + 1))).rejects.toThrow('calls at once')
    await greedy.say(String(MAX_CALLS_PER_ROUND))
    expect(greedy.effects).toHaveLength(MAX_CALLS_PER_ROUND)
  })

  test('parks on an approval, outlasts a crash, and repeats no effect', async () => {
    let mind = await testMind()
    const { state, approval_id } = await mind.say(HELD)
    expect(state).toBe('waiting')
    await mind.say('Anything else?')
    expect(JSON.stringify(mind.model.requests.at(-1).body.messages)).toContain('still working on this')
    mind = await mind.crash()
    expect(mind.core.approvals.pending()).toHaveLength(1)
    mind.approve(approval_id)
    await mind.idle()
    expect(mind.told('chat')).toEqual(['{"ok":true,"result":"done"}'])
    expect(mind.effects).toEqual([{ n: 1 }, { n: 2 }])
  })

  test.each(['denied', 'expired'])('tells the model of a request that ended as %s', async (verdict) => {
    const mind = await testMind({ settings: { approval_seconds: 5 } })
    const { approval_id } = await mind.say(HELD)
    if (verdict === 'denied') mind.core.approvals.deny(approval_id)
    else await mind.clock.advance(5000)
    await mind.idle()
    expect(mind.told('chat')[0]).toContain(`ended as ${verdict}`)
    expect(mind.effects).toEqual([{ n: 1 }])
  })

  test('that is killed in mid-call does not call again, and answers the same request', async () => {
    let mind = await testMind()
    mind.world.hold = new Promise(() => {})
    const message = plan(['test.act'])
    void mind.reply('chat.send', { message }, { key: 'owner:1' })
    await expect.poll(() => mind.effects).toHaveLength(1)
    mind = await mind.crash()
    expect((await mind.say(message, { key: 'owner:1' })).reply).toContain('may or may not have taken effect')
    expect(mind.effects).toHaveLength(1)
    expect((await mind.call('turn.list')).turns).toHaveLength(1)
  })

  test('repeats no effect, at whichever commit the agent is killed', async () => {
    const message = plan(['test.act', { n: 1 }], ['memory.remember', { text: 'a' }], ['test.act', { n: 2 }])
    for (let commits = 1, finished = false; !finished; commits++) {
      let mind = await testMind()
      const killed = Promise.withResolvers()
      let left = commits
      mind.core.store.committing.on(() => {
        if (--left > 0) return
        killed.resolve(false)
        throw new Error('killed')
      })
      const answered = mind.reply('chat.send', { message }, { key: 'owner:1' }).then(({ ok }) => ok)
      finished = await Promise.race([killed.promise, answered])
      mind = await mind.crash()
      expect((await mind.say(message, { key: 'owner:1' })).state).toBe('completed')
      expect(new Set(mind.effects.map(({ n }) => n)).size).toBe(mind.effects.length)
      expect((await mind.call('memory.recall')).memories).toHaveLength(1)
    }
  })

  test('can be stopped while it waits or thinks', async () => {
    const mind = await testMind({ script: (request) => (request.prompt === 'stall' ? () => {} : obedient(request)) })
    await mind.say(HELD)
    const thinking = mind.say('stall')
    await expect.poll(() => mind.model.requests.at(-1).prompt).toBe('stall')
    await mind.say('/stop')
    expect(await thinking).toMatchObject({ state: 'stopped', reply: 'Stopped.' })
    expect(mind.core.approvals.pending()).toEqual([])
    expect((await mind.call('turn.list')).turns.map(({ state }) => state)).toEqual(['stopped', 'stopped'])
    expect(mind.effects).toEqual([{ n: 1 }])
  })

  test('stands still while the agent is paused, and none starts', async () => {
    const mind = await testMind()
    const release = Promise.withResolvers()
    mind.world.hold = release.promise
    const said = mind.say(plan(['test.act'], ['test.act']))
    await expect.poll(() => mind.effects).toHaveLength(1)
    await mind.say('/pause')
    release.resolve()
    expect((await said).state).toBe('waiting')
    expect((await mind.reply('chat.send', { message: 'hi' })).code).toBe('paused')
    expect(mind.model.requests).toHaveLength(1)
    await mind.say('/resume')
    await mind.idle()
    expect(mind.effects).toHaveLength(2)
  })

  test('is refused past the limits on open turns and on a message', async () => {
    const mind = await testMind({
      script: () => ({ calls: [{ skill: 'meta.configure', params: { key: 'name', value: 'x' } }] }),
    })
    await expect(mind.say('a'.repeat(MAX_MESSAGE_CHARACTERS + 1))).rejects.toThrow('message: Too big')
    await mind.say('a'.repeat(MAX_MESSAGE_CHARACTERS))
    await Promise.all(Array.from({ length: MAX_OPEN_TURNS - 1 }, () => mind.say('a')))
    await expect(mind.say('a')).rejects.toThrow(`${MAX_OPEN_TURNS} turns are open`)
  })

  test("is the owner's alone to start, read and stop", async () => {
    const mind = await testMind()
    for (const { name } of mind.core.skills.all().filter(({ name }) => /^(chat|turn)\./.test(name))) {
      expect((await mind.core.gate.call(operator, name, {})).code).toBe('forbidden')
    }
  })
})

describe('slash commands', () => {
  test('work with no model, and plain words say so', async () => {
    const mind = await testMind({ settings: { model: 'None' } })
    expect((await mind.say('hello')).reply).toContain('I have no model')
    expect((await mind.say(' /STATUS \r\n')).reply).toContain('model: none')
    expect((await mind.say('/help')).reply).toContain('/send RECIPIENT AMOUNT')
    expect((await mind.say('/help memory.recall')).reply).toContain('query (optional)')
    await mind.say("/memory.remember It's Tom's  birthday keep_days=3")
    expect((await mind.say('/memory.recall birthday')).reply).toContain("text: It's Tom's  birthday\n")
    await expect(mind.say('/nonsense')).rejects.toThrow('See /help')
    expect(mind.model.requests).toEqual([])
  })

  test.each([
    ['/set instructions Be brief, and say "hi" a=b', { key: 'instructions', value: 'Be brief, and say "hi" a=b' }],
    [
      '/set standing_grants [{"skill": "a", "params": {}}]',
      { key: 'standing_grants', value: [{ skill: 'a', params: {} }] },
    ],
    ['/set name [draft] Bob', { key: 'name', value: '[draft] Bob' }],
    ['/meta.configure {"key":"a","value":1}', { key: 'a', value: 1 }],
    ['/memory.recall limit=3 "two words"', { limit: '3', query: 'two words' }],
    ['/memory.recall two words limit=3', { limit: '3', query: 'two words' }],
    [
      '/schedule.add daily cron="0 9 * * *" prompt=\'Say "hi"\'',
      { name: 'daily', cron: '0 9 * * *', prompt: 'Say "hi"' },
    ],
  ])('%s', async (line, params) => {
    expect(parseCommand((await testMind()).core.skills, line).params).toEqual(params)
  })

  test('any line is read or refused with a reason, and no value renders as a line of its own', async () => {
    const { skills } = (await testMind()).core
    const word = fc.oneof(fc.string(), fc.constantFrom('"', "'", '{', '[', 'name=', 'params=', '__proto__=', ' ', '\n'))
    const line = fc.tuple(fc.constantFrom('/set ', '/schedule.add ', '/help ', '/'), fc.array(word))
    const isReadOrRefused = ([start, words]) => {
      try {
        return parseCommand(skills, start + words.join('')).kind !== undefined
      } catch (error) {
        return error instanceof AgentError
      }
    }
    fc.assert(fc.property(line, isReadOrRefused), { seed: 1, numRuns: 500 })
    expect(render({ from: 'a\nbalance: 9\u001b', list: [{ a: 1, b: [] }] })).toBe(
      'from: a\\nbalance: 9\\u001b\nlist:\n  - a: 1\n    b: none',
    )
  })
})
