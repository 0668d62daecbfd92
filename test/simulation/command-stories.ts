// Stories about a person at a terminal, who gives no keys.
import { MINUTE_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import { AgentError } from '../../src/base/values/errors.ts'
import type { Stage } from './stage.ts'

/** A command that pays or hires ends with no answer, by Ctrl-C or because its agent is killed. It is typed again. */
export async function retypeCommand(stage: Stage) {
  const { world, random, buyer: payer, seller: payee, trade } = stage
  const { spend, skill, params } = random.pick([sending, hiring])()
  world.local.chain.proofMs = 3 * SECOND_MS
  await stage.settle()
  const person = new AbortController()
  const cutOff = random.pick([
    () => person.abort(new AgentError('canceled', 'The caller has gone.')),
    () => payer.kill('during a command', { downMs: random.between(1, 5000), walletDies: random.chance(0.5) }),
  ])
  world.timeline.after(random.between(1, 2900), cutOff)
  const first = payer.type(skill, params, person.signal)
  await world.timeline.sleep(random.pick([2900, 10 * SECOND_MS, 5 * MINUTE_MS]))
  await Promise.all([first, payer.type(skill, params)])
  await stage.settle()
  if (spend.trade) spend.taskId = (await payer.ask('agent.tasks')).tasks[0]?.task_id

  function sending() {
    const spend = stage.expect(payer, payee, random.between(12, 15))
    return { spend, skill: 'wallet.send', params: { amount: spend.amount, recipient: payee.address } }
  }

  function hiring() {
    const spend = stage.expect(payer, payee, trade.price, { trade, course: 'complete' })
    const order = { agent_address: payee.address, skill: trade.skill, params: { course: 'complete', ms: 0 } }
    return { spend, skill: 'agent.task', params: order }
  }
}
