// The Node child that libagent starts and watches. Its one argument is the folder that the host gives the module.
import '../../base/async/polyfills.ts'
import { SECOND_MS, systemClock } from '../../base/async/clock.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { failureOf } from '../../base/values/reply.ts'
import { openBridge } from './bridge.ts'
import { BridgeBus } from './bridge-bus.ts'
import { loadAdvice } from './host-commands.ts'
import { moduleMethods } from './methods.ts'
import { Roles } from './roles.ts'

const RETRY_START_MS = 10 * SECOND_MS

// The host closes both streams before it asks the module to stop.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {})
/** The host ranks a line by this prefix. */
const report = (error: unknown): void => console.error(`Error: ${messageOf(error)}`)

// `agent up` gives the daemon a HOME of its own, for the stock modules. The agent's skills and tools get the user's.
if (process.env.AGENT_USER_HOME) process.env.HOME = process.env.AGENT_USER_HOME

const stateDir = process.argv[2] ?? ''
const bridge = openBridge()
const roles = new Roles({
  stateDir,
  bus: new BridgeBus(bridge, systemClock, (module) => loadAdvice(stateDir, module)),
  broadcast: (name, args) => bridge.send('event', 0, name, JSON.stringify(args)),
  onFault(error) {
    report(error)
    process.exit(1)
  },
})

const answer = moduleMethods(roles, systemClock)
bridge.on('call', async (id, method, argsJson) => {
  const reply = await answer(id, method, argsJson)
  try {
    bridge.send('reply', id, JSON.stringify(reply))
  } catch {
    const tooLarge = new AgentError('limit_exceeded', 'The result is over the limit of 128 MiB. Ask for a file.')
    bridge.send('reply', id, JSON.stringify(failureOf(tooLarge)))
  }
})

for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => roles.stop().then(() => process.exit(0)))

async function startIfWanted(): Promise<void> {
  try {
    if (await roles.wantsAgent()) await roles.core()
  } catch (error) {
    report(error)
    systemClock.after(RETRY_START_MS, startIfWanted)
  }
}

export const main = startIfWanted
