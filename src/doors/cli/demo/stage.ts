import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import * as z from 'zod'
import { entryPath } from '../../../base/package.ts'
import { nodeProgram } from '../../../base/programs.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import { type Reply, resultOf } from '../../../base/values/reply.ts'
import { addressSchema } from '../../../base/values/schemas.ts'
import type { Owner } from '../../../features/owner/device/owner-api.ts'
import { ControlClient } from '../../control/client.ts'
import { openSession } from '../owner/session.ts'

/** The first line of `agent up --json`. */
const startedSchema = z.object({ address: addressSchema.optional(), error: z.string().optional() })

export interface Actor {
  address: Address
  /** As an operator. */
  call<Result = JsonObject>(skill: string, params?: Json): Promise<Result>
  /** As the owner, over messaging. */
  command<Result = JsonObject>(skill: string, params?: Json): Promise<Result>
}

/** What a use case is played on. */
export interface Stage {
  /** A scratch folder. */
  dir: string
  owner: Owner
  /** Starts an agent of the owner's that holds `funds`. `settings` are keys of `agent configure`. */
  agent(name: string, funds: number, settings?: JsonObject): Promise<Actor>
  /** Tells the audience of a step that has been checked. */
  say(text: string): void
  /** How long a step may take. */
  patienceMs: number
  close(): Promise<void>
}

/** A process for each agent, on a local network of its own in `dir`. */
export async function localStage(dir: string, say: Stage['say']): Promise<Stage> {
  const localDir = join(dir, 'network')
  const owner = await openSession({ home: join(dir, 'owner'), connection: { localDir } })
  const children: { child: ChildProcess; exited: Promise<unknown> }[] = []
  // The user's own AGENT_* variables must not reach these agents.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('AGENT_')))

  async function agent(name: string, funds: number, settings: JsonObject = {}): Promise<Actor> {
    const home = join(dir, name)
    const flags = [
      '--home',
      home,
      '--local-dir',
      localDir,
      '--name',
      name,
      '--owner',
      owner.address,
      '--fund',
      `${funds}`,
    ]
    const child = spawn(nodeProgram(), [entryPath('agent'), 'up', '--json', ...flags], {
      env,
      stdio: ['ignore', 'pipe', 'inherit'],
    })
    const exited = once(child, 'exit')
    children.push({ child, exited })
    const [line] = await Promise.race([once(createInterface({ input: child.stdout }), 'line'), exited])
    const { address, error = 'It exited.' } = typeof line === 'string' ? startedSchema.parse(JSON.parse(line)) : {}
    if (!address) throw new AgentError('unavailable', `The agent ${name} did not start. ${error}`)
    const client = await ControlClient.connect(home)
    resultOf(await client.request('apply', { settings }))
    return actorOf(address, client, owner)
  }

  async function close(): Promise<void> {
    await owner.close()
    for (const { child } of children) child.kill()
    await Promise.all(children.map(({ exited }) => exited))
  }
  return { dir, owner, agent, say, patienceMs: 30_000, close }
}

export function actorOf(address: Address, client: ControlClient, owner: Owner): Actor {
  const result = async <Result>(reply: Promise<Reply>): Promise<Result> => resultOf(await reply) as Result
  return {
    address,
    call: (skill, params) => result(client.call(skill, params)),
    command: (skill, params) => result(owner.call(skill, params, { agent: address })),
  }
}

export function check(what: string, actual: unknown, expected: unknown): void {
  if (isDeepStrictEqual(actual, expected)) return
  throw new AgentError('internal', `${what} should be ${JSON.stringify(expected)}, and is ${JSON.stringify(actual)}.`)
}

/** Like `check`, for what happens in its own time. */
export async function checkSoon(
  stage: Stage,
  what: string,
  read: () => Promise<unknown>,
  expected: unknown,
): Promise<void> {
  const deadline = Date.now() + stage.patienceMs
  while (!isDeepStrictEqual(await read(), expected) && Date.now() < deadline) await sleep(100)
  check(what, await read(), expected)
}
