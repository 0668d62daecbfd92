import { SECOND_MS, systemClock, within } from '../../../base/async/clock.ts'
import { hasCode } from '../../../base/values/errors.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { ControlClient } from '../../control/client.ts'
import { KnownProcess } from '../../control/known-process.ts'
import { processFile } from '../../control/protocol.ts'
import { downLogoscore } from '../logoscore/daemon.ts'

const STOP_WAIT_MS = 30 * SECOND_MS
const SIGNAL_GRACE_MS = 3 * SECOND_MS

/** Resolves once the home is free, with whether anything was running. */
export async function stopAgent(home: string): Promise<boolean> {
  const agent = KnownProcess.recordedIn(processFile(home))
  if (agent?.state === 'suspended') agent.signal('SIGCONT')
  const wasRunning = await askToStop(home).catch((error: unknown) => {
    // With no record of the process, as from another container, there is nothing that is safe to signal.
    if (!agent || !hasCode(error, 'unavailable', 'timeout')) throw error
    return true
  })
  // The host goes first, or it would start the agent's process again.
  const hadHost = await downLogoscore(home)
  // An agent that has stopped in order has removed its record.
  const stuck = KnownProcess.recordedIn(processFile(home))
  if (agent && stuck?.pid === agent.pid) await stuck.end(wasRunning ? SIGNAL_GRACE_MS : STOP_WAIT_MS)
  return wasRunning || hadHost || agent !== undefined
}

async function askToStop(home: string): Promise<boolean> {
  const client = await ControlClient.find(home)
  if (!client) return false
  const stop = async (): Promise<void> => {
    resultOf(await client.request('stop'))
    await client.closed
  }
  await within(systemClock, STOP_WAIT_MS, stop(), `The agent in ${home} does not stop.`).finally(() => client.close())
  return true
}
