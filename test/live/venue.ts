import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { MINUTE_MS } from '../../src/base/async/clock.ts'
import { type Connection, readHomeRecord } from '../../src/base/store/home.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import type { Actor } from '../../src/doors/cli/demo/stage.ts'
import { ControlClient } from '../../src/doors/control/client.ts'
import { ENDPOINTS } from './endpoints.ts'
import type { Venue } from './stage.ts'

/** The user's own settings must not reach these agents. */
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(AGENT_|SEQUENCER)/.test(name)))

/** The named endpoints, and the funder's chain. With no funder, the agents get a simulated one in `dir`. */
export async function liveVenue(dir: string): Promise<Venue> {
  const { messagingUrl, storageUrl, funderHome } = ENDPOINTS
  const record = funderHome ? await readHomeRecord(funderHome) : undefined
  if (funderHome && !record) throw new Error(`LIVE_FUNDER_HOME is ${funderHome}, which is not an agent's home.`)
  const network = record?.network ?? 'local'
  if (network === 'logos' && !storageUrl) throw new Error('On the logos network, LIVE_STORAGE_URL is needed too.')
  const { localDir, sequencerUrl, logoscore, modulesDir } = record?.connection ?? { localDir: join(dir, 'network') }
  const connection: Connection = { localDir, sequencerUrl, logoscore, modulesDir, messagingUrl, storageUrl }
  const funder = funderHome ? await ControlClient.connect(funderHome) : undefined
  onTestFinished(() => funder?.close())

  async function pay(actor: Actor, amount: number) {
    if (!funder) return void (await actor.call('wallet.fund', { amount }))
    const { status } = resultOf(await funder.call('wallet.send', { recipient: actor.address, amount }))
    if (status !== 'executed') throw new Error(`The funder's payment of ${amount} is ${status}. Raise its limits.`)
  }

  const patienceMs = (network === 'logos' ? 20 : 1) * MINUTE_MS
  return { network, connection, ownerConnection: connection, env, patienceMs, pay }
}
