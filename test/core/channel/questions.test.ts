import { expect, test } from 'vitest'
import * as z from 'zod'
import { Questions } from '../../../src/core/channel/questions.ts'
import { world } from './world.ts'

const TIMEOUT_MS = 20_000

/** Two acquainted devices. Each answers a text with that text in capitals, unless `respond` is replaced. */
async function pair() {
  const made = await world({
    wire(core, channel) {
      const responder = { asked: [], respond: (text) => text.toUpperCase() }
      const questions = new Questions(core, channel, {
        question: { frame: 'test.question', schema: z.string() },
        answer: { frame: 'test.answer', schema: z.string() },
        timeoutMs: TIMEOUT_MS,
        respond({ from, body }) {
          responder.asked.push([from.address, body])
          return responder.respond(body)
        },
        silence: (address) => `${address} is silent.`,
      })
      return { questions, responder }
    },
  })
  const [asker, other] = [await made.lasting('asker'), await made.lasting('other')]
  await made.acquaint(asker, other)
  /** The returned object gets `answer` or `error` when the question ends. */
  function ask(text, signal?) {
    const outcome = {}
    asker.questions.ask(other.address, text, signal).then(
      (answer) => Object.assign(outcome, { answer }),
      (error) => Object.assign(outcome, { error }),
    )
    return outcome
  }
  return { ...made, asker, other, ask }
}

const never = () => new Promise(() => {})

test('a question that is answered is asked once, and the responder learns who asks', async () => {
  const { asker, other, ask, until, clock } = await pair()
  const outcome = ask('hello')
  await until(() => 'answer' in outcome)
  await clock.advance(2 * TIMEOUT_MS)
  expect([outcome, other.responder.asked]).toEqual([{ answer: 'HELLO' }, [[asker.address, 'hello']]])
})

test('with no answer it is asked four times, and then fails as a time-out in the given words', async () => {
  const { other, ask, until, clock } = await pair()
  other.responder.respond = never
  const outcome = ask('hello')
  expect(await until(() => 'error' in outcome)).toBe(TIMEOUT_MS)
  expect(outcome.error).toMatchObject({ code: 'timeout', message: `${other.address} is silent.` })
  await clock.advance(2 * TIMEOUT_MS)
  expect(other.responder.asked).toHaveLength(4)
})

test('an agent that stopped between the question and its answer is asked again', async () => {
  const { other, ask, until } = await pair()
  other.responder.respond = never
  const outcome = ask('hello')
  await until(() => other.responder.asked.length > 0)
  await other.stop()
  await other.again()
  await until(() => Object.keys(outcome).length > 0)
  expect(outcome).toEqual({ answer: 'HELLO' })
})

test("another address's answer, a malformed one and one that came before the question are all dropped", async () => {
  const { asker, other, ask, device, acquaint, until, clock } = await pair()
  const third = await device('third')
  await acquaint(third, asker)
  other.channel.send(asker.address, 'test.answer', 'too early')
  await clock.advance(2000)
  other.responder.respond = never
  const outcome = ask('hello')
  third.channel.send(asker.address, 'test.answer', 'not asked')
  other.channel.send(asker.address, 'test.answer', 7)
  await clock.advance(2000)
  expect(outcome).toEqual({})
  other.channel.send(asker.address, 'test.answer', 'at last')
  await until(() => Object.keys(outcome).length > 0)
  expect(outcome).toEqual({ answer: 'at last' })
})

test('a caller who cancels stops asking, and one who waits for the same address still gets the answer', async () => {
  const { other, ask, settle, until, clock } = await pair()
  other.responder.respond = never
  const cancel = new AbortController()
  const [canceled, kept] = [ask('first', cancel.signal), ask('second')]
  await settle()
  cancel.abort('enough')
  other.responder.respond = () => 'here'
  await until(() => Object.keys(kept).length > 0)
  await clock.advance(TIMEOUT_MS)
  expect([canceled, kept]).toEqual([{ error: 'enough' }, { answer: 'here' }])
  expect(other.responder.asked.map(([, text]) => text)).toEqual(['first', 'second', 'second'])
})

test('a caller who has canceled already sends nothing', async () => {
  const { other, ask, clock } = await pair()
  const outcome = ask('hello', AbortSignal.abort('enough'))
  await clock.advance(2000)
  expect([outcome, other.responder.asked]).toEqual([{ error: 'enough' }, []])
})

test('stopping the agent ends the wait', async () => {
  const { asker, other, ask, settle } = await pair()
  other.responder.respond = never
  const outcome = ask('hello')
  await settle()
  await asker.stop()
  expect(outcome.error).toMatchObject({ code: 'not_running' })
})
