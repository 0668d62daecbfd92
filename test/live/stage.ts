import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { onTestFinished } from 'vitest'
import { FLAGS } from '../../src/agent/flags.ts'
import { entryPath } from '../../src/base/package.ts'
import type { Connection, NetworkName } from '../../src/base/store/home.ts'
import type { JsonObject } from '../../src/base/values/json.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import { type Actor, actorOf, checkSoon } from '../../src/doors/cli/demo/stage.ts'
import { openSession } from '../../src/doors/cli/owner/session.ts'
import { ControlClient } from '../../src/doors/control/client.ts'
import { ReconnectingClient } from '../../src/doors/control/reconnecting-client.ts'

/** The network that a stage's agents and their owner join. */
export interface Venue {
  network: NetworkName
  connection: Connection
  /** The owner runs outside Logos Core, so it may have to connect in another way than the agents. */
  ownerConnection: Connection
  env: NodeJS.ProcessEnv
  /** How long a step may take. */
  patienceMs: number
  /** Sends an agent money from outside the stage. */
  pay(actor: Actor, amount: number): Promise<unknown>
}

export interface AgentOptions {
  /** Replaces parts of the venue's connection. */
  connection?: Connection
  /** Adds to the venue's environment. */
  env?: NodeJS.ProcessEnv
  /** Without an owner, the agent has a pairing code. */
  hasOwner?: boolean
}

export interface StagedAgent extends Actor {
  home: string
  /** Runs the `agent` command on this home, and gives the JSON that it prints. */
  cli(...args: string[]): Promise<JsonObject>
}

function flagsOf(connection: Connection) {
  return FLAGS.flatMap(({ name, connection: field }) =>
    field && connection[field] ? [`--${name}=${connection[field]}`] : [],
  )
}

/** An owner, and agents that `agent up` starts. They stop when the test ends, and their homes stay in `dir`. */
export async function stageAt(venue: Venue, dir: string) {
  const { network, patienceMs } = venue
  const owner = await openSession({ home: join(dir, 'owner'), network, connection: venue.ownerConnection })
  onTestFinished(() => owner.close())
  const agents = new Map<string, StagedAgent>()
  // Cards from other runs and other people stay out of this one.
  const discovery_topics = [randomUUID()]
  const startedMs = performance.now()
  const steps: { at_seconds: number; text: string }[] = []
  const say = (text: string) => void steps.push({ at_seconds: Math.round(performance.now() - startedMs) / 1000, text })

  async function agent(name: string, funds: number, settings = {}, options: AgentOptions = {}): Promise<StagedAgent> {
    const { hasOwner = true } = options
    const home = join(dir, name)
    const env = { ...venue.env, ...options.env }
    async function cli(...args: string[]) {
      const command = [entryPath('agent'), ...args, '--json', `--home=${home}`]
      const { stdout } = await promisify(execFile)(process.execPath, command, { env }).catch((failure) => {
        throw new Error(`agent ${args[0]} failed for ${name}: ${failure.stdout}${failure.stderr}`)
      })
      return JSON.parse(stdout)
    }

    const flags = [`--network=${network}`, `--name=${name}`, ...flagsOf({ ...venue.connection, ...options.connection })]
    if (hasOwner) flags.push(`--owner=${owner.address}`)
    const starting = cli('up', '--detach', ...flags)
    const client = new ReconnectingClient(home, 'cli')
    onTestFinished(async () => {
      client.close()
      await Promise.allSettled([starting])
      await cli('down')
    })
    const { address } = await starting
    const control = await ControlClient.connect(home)
    const applying = control.request('apply', { settings: { discovery_topics, ...settings } })
    resultOf(await applying.finally(() => control.close()))

    const started = { ...actorOf(address, client, owner), home, cli }
    agents.set(name, started)
    if (funds > 0) {
      await venue.pay(started, funds)
      await checkSoon(stage, 'The funds', async () => (await started.call('wallet.balance')).balance, String(funds))
    }
    return started
  }

  /** For the report: what was said, and every agent's transactions, oldest first. */
  async function record() {
    const histories = [...agents].map(async ([name, { call }]) => {
      const { transactions } = await call('wallet.history').catch(() => ({ transactions: [] }))
      return transactions.toReversed().map((transaction) => ({ agent: name, ...transaction }))
    })
    return { steps, transactions: (await Promise.all(histories)).flat() }
  }

  const stage = { dir, owner, agent, say, record, patienceMs, close: owner.close }
  return stage
}
