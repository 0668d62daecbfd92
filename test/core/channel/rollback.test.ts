import { expect, test } from 'vitest'
import * as z from 'zod'
import { chatWorld } from '../../features/messaging/world.ts'
import { world } from './world.ts'

const restoreOf = ({ core }) => core.restorations.latest()
const sessionsOf = ({ core }) => core.store.values(z.string(), 'SELECT id FROM channel_sessions WHERE NOT spent')

test("one peer's proof of a rollback counts as a restore, and ends the keys shared with every other", async () => {
  const { device, lasting, acquaint, clock, delivery, until } = await chatWorld()
  const [lost, witness, other] = [await lasting('a'), await device('b'), await device('c')]
  const { group_id } = await lost.call('create_group', { members: [witness.address, other.address] })
  for (const member of [witness, other]) await clock.until(member.call('join', { group_id }))
  await clock.advance(5000)
  const putBack = lost.backup()
  await acquaint(lost, witness)
  await lost.kill()
  // Only the witness can be heard, and it has had more than the snapshot knows of.
  delivery.blocks = (from) => from === 'c'
  const a = await putBack({ marked: false })
  const groupState = () => a.core.store.value(z.string(), 'SELECT hex(state) FROM chat_group_states')
  const [oldSessions, oldState, notices] = [sessionsOf(a), groupState(), []]
  a.core.notices.on(({ kind }) => notices.push(kind))
  expect([oldSessions.length, restoreOf(a)]).toEqual([2, undefined])
  witness.channel.send(a.address, 'note', 'hello')
  await until(() => a.notes().length > 0)
  expect([restoreOf(a).from, notices]).toEqual(['copy', ['rolled_back']])
  expect(sessionsOf(a).filter((id) => oldSessions.includes(id))).toEqual([])
  await clock.advance(1000)
  expect(groupState()).not.toBe(oldState)

  delivery.blocks = () => false
  await a.call('send', { recipient: group_id, message: 'afresh' })
  await until(() => other.rows('chat_inbox') + witness.rows('chat_inbox') === 2)
  const [{ id }, sessions] = [restoreOf(a), sessionsOf(a)]
  await a.stop()
  const again = await a.again()
  expect([restoreOf(again).id, sessionsOf(again)]).toEqual([id, sessions])
})

test('a stranger who only claims a rollback is believed at most once a week, and never about a new session', async () => {
  const { lasting, acquaint, clock } = await world()
  let [a, liar] = [await lasting('a'), await lasting('liar')]
  async function lie({ afterRestart }) {
    await clock.advance(1000)
    await acquaint(liar, a)
    await clock.advance(5000)
    if (afterRestart) {
      await a.stop()
      a = await a.again()
      await clock.advance(5000)
    }
    liar.core.store.run('UPDATE channel_sessions SET opened = opened + 1000000')
    await liar.stop()
    liar = await liar.again()
    await clock.advance(10_000)
    return restoreOf(a)?.id
  }
  expect(await lie({ afterRestart: false })).toBeUndefined()
  const first = await lie({ afterRestart: true })
  expect(first).toBeDefined()
  expect(await lie({ afterRestart: true })).toBe(first)
})
