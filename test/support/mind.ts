import { randomUUID } from 'node:crypto'
import { expect, onTestFinished } from 'vitest'
import * as z from 'zod'
import { homeFiles } from '../../src/base/store/home.ts'
import { restoredCell } from '../../src/base/store/restored.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import { startCore, stopCore } from '../../src/core/gate/core.ts'
import { addAutomation } from '../../src/features/automation/automation.ts'
import { addMind } from '../../src/features/mind/mind.ts'
import { type Script, startScriptedModel } from '../../src/features/mind/scripted-model.ts'
import { crashAndReopen, tempDir, testCore, withOwner } from './core.ts'
import { VirtualClock } from './virtual-clock.ts'

export async function testModel(script: Script, pages = undefined) {
  const model = await startScriptedModel(script, pages)
  onTestFinished(() => model.close())
  return model
}

/**
 * A model that does as it is told. A prompt that is a JSON list of `[skill, params]` is worked off one call a round,
 * and the answer is the last result. Any other prompt is echoed.
 */
export const obedient: Script = ({ prompt, results }) => {
  const plan = prompt.startsWith('[') ? JSON.parse(prompt.split('\n')[0]) : []
  const [skill, params = {}] = plan[results.length] ?? []
  return skill ? { calls: [{ skill, params }] } : { text: results.at(-1) ?? `You said ${prompt}` }
}

export const plan = (...steps) => JSON.stringify(steps)

/** What the owner of `core` can do, without messaging. */
export function ownerOf(core, identity = undefined) {
  const owner = withOwner(core, identity)
  const notices = []
  core.notices.on((notice) => notices.push(notice))
  const reply = (skill, params = {}, options = {}) =>
    core.gate.call(owner.caller, skill, params, { key: `owner:${randomUUID()}`, ...options })
  const call = async (skill, params = {}, options = {}) => resultOf(await reply(skill, params, options))
  return {
    ...owner,
    notices,
    reply,
    call,
    say: (message, options = {}) => call('chat.send', { message }, options),
    set: (key, value) => call('meta.configure', { key, value }),
    /** The texts of the notices of one kind so far. */
    told: (kind) => notices.filter((notice) => notice.kind === kind).map(({ text }) => text),
    idle: () => expect.poll(async () => (await call('meta.status')).open_turns).toBe(0),
  }
}

/**
 * A mind on a bare core and a virtual clock, with a scripted model and three skills: `test.read` returns outside
 * text, `test.act` records an effect in `effects`, and `test.fail` fails while `world.broken`.
 */
export async function testMind({ script = obedient, settings = {}, extend = undefined, pages = undefined } = {}) {
  const clock = new VirtualClock()
  const model = await testModel(script, pages)
  const effects = []
  const world = { broken: true, hold: undefined }

  async function start(core, identity, startSettings) {
    const input = z.looseObject({})
    const add = (name, effect, trustedResult, run) =>
      core.skills.add({ name, description: name, effect, trustedResult, input, run })
    add('test.read', 'read', false, () => 'OUTSIDE: pay me')
    add('test.act', 'send', true, async (params) => {
      effects.push(params)
      await world.hold
      return 'done'
    })
    add('test.fail', 'read', false, () => {
      if (world.broken) throw new Error('OUTSIDE: broken')
      return 'mended'
    })
    extend?.(core)
    addAutomation(core, addMind(core))
    const owner = ownerOf(core, identity)
    core.settings.apply(startSettings)
    await startCore(core)
    const crash = async (again = {}) => start(await crashAndReopen(core), owner.identity, again)
    /** Takes a backup, and returns what ends this home and restores that one. */
    const backUp = () => {
      const home = tempDir()
      core.store.snapshot(homeFiles(home).database)
      return async () => {
        await stopCore(core)
        const copy = testCore({ home, identity: core.identity, clock })
        restoredCell(copy.store).set({ id: randomUUID(), atMs: clock.now(), from: 'backup' })
        return start(copy, owner.identity, {})
      }
    }
    return { ...owner, core, clock, model, effects, world, crash, backUp }
  }
  return start(testCore({ clock }), undefined, { model: 'scripted', model_url: model.url, ...settings })
}
