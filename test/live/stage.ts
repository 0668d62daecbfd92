import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { onTestFinished } from 'vitest'
import { FLAGS } from '../../src/agent/flags.ts'
import { MINUTE_MS } from '../../src/base/async/clock.ts'
import { entryPath } from '../../src/base/package.ts'
import { type Connection, readHomeRecord } from '../../src/base/store/home.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import { type Actor, actorOf, checkSoon, type Stage } from '../../src/doors/cli/demo/stage.ts'
import { openSession } from '../../src/doors/cli/owner/session.ts'
import { ControlClient } from '../../src/doors/control/client.ts'
import { ENDPOINTS } from './endpoints.ts'

/** The user's own settings must not reach these agents. */
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(AGENT_|SEQUENCER)/.test(name)))
const cli = (...args: string[]) => promisify(execFile)(process.execPath, [entryPath('agent'), ...args], { env })

/** The agents join the funder's chain. With no funder, they get a simulated one of their own. */
async function networkIn(dir: string) {
  const { messagingUrl, storageUrl, funderHome } = ENDPOINTS
  const record = funderHome ? await readHomeRecord(funderHome) : undefined
  if (funderHome && !record) throw new Error(`LIVE_FUNDER_HOME is ${funderHome}, which is not an agent's home.`)
  const network = record?.network ?? 'local'
  if (network === 'logos' && !storageUrl) throw new Error('On the logos network, LIVE_STORAGE_URL is needed too.')
  const { localDir, sequencerUrl, logoscore, modulesDir } = record?.connection ?? { localDir: join(dir, 'network') }
  const connection: Connection = { localDir, sequencerUrl, logoscore, modulesDir, messagingUrl, storageUrl }
  return { network, connection }
}

/** Real processes on the named endpoints. They stop when the test ends, and their homes stay in `dir`. */
export async function liveStage(dir: string, say: Stage['say']) {
  const { network, connection } = await networkIn(dir)
  const funder = ENDPOINTS.funderHome ? await ControlClient.connect(ENDPOINTS.funderHome) : undefined
  const owner = await openSession({ home: join(dir, 'owner'), network, connection })
  const close = async () => void (await Promise.all([owner.close(), funder?.close()]))
  onTestFinished(close)
  const actors = new Map<string, Actor>()
  // Cards from other runs and other people stay out of this one.
  const discovery_topics = [randomUUID()]
  const connectionFlags = FLAGS.flatMap(({ name, connection: field }) =>
    field && connection[field] ? [`--${name}=${connection[field]}`] : [],
  )

  async function fund(actor: Actor, amount: number) {
    if (!funder) return void (await actor.call('wallet.fund', { amount }))
    const { status } = resultOf(await funder.call('wallet.send', { recipient: actor.address, amount }))
    if (status !== 'executed') throw new Error(`The funder's payment of ${amount} is ${status}. Raise its limits.`)
    await checkSoon(stage, 'The funds', async () => (await actor.call('wallet.balance')).balance, String(amount))
  }

  async function agent(name: string, funds: number, settings = {}) {
    const home = join(dir, name)
    const flags = [`--home=${home}`, `--network=${network}`, `--name=${name}`, `--owner=${owner.address}`]
    const starting = cli('up', '--detach', '--json', ...flags, ...connectionFlags)
    onTestFinished(() => starting.then(() => cli('down', `--home=${home}`)).then(() => {}))
    const { address } = JSON.parse((await starting).stdout)
    const client = await ControlClient.connect(home)
    resultOf(await client.request('apply', { settings: { discovery_topics, ...settings } }))
    const actor = actorOf(address, client, owner)
    actors.set(name, actor)
    if (funds > 0) await fund(actor, funds)
    return actor
  }

  const stage: Stage = { dir, owner, agent, say, close, patienceMs: (network === 'logos' ? 20 : 1) * MINUTE_MS }
  return { stage, actors, network }
}
