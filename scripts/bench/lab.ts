import assert from 'node:assert/strict'
import { type ChildProcess, execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { entryPath } from '../../src/base/package.ts'
import type { Address } from '../../src/base/values/address.ts'
import type { Json, JsonObject } from '../../src/base/values/json.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import { ControlClient } from '../../src/doors/control/client.ts'
import { type AgentConfig, createAgent, type LogosAgent, type Owner, openOwner } from '../../src/index.ts'

export const run = promisify(execFile)

export type Call = (skill: string, params?: Json) => Promise<JsonObject>
export type AgentProcess = { address: Address; pid: number; home: string; call: Call; stop(): Promise<unknown> }

/** A scratch folder on the disk with one local network in it, and all that a benchmark starts there. */
export class Lab {
  readonly dir = mkdtempSync(join(tmpdir(), 'logos-bench-'))
  readonly localDir = join(this.dir, 'network')
  readonly env = { ...process.env, AGENT_LOCAL_DIR: this.localDir }
  readonly #endings: (() => unknown)[] = []

  atEnd(ending: () => unknown): void {
    this.#endings.push(ending)
  }

  /** Starts a Node program, and waits for its first line. */
  async start(args: string[]): Promise<{ child: ChildProcess; line: string; stop(): Promise<unknown> }> {
    const child = spawn(process.execPath, args, { env: this.env, stdio: ['ignore', 'pipe', 'inherit'] })
    const exited = once(child, 'exit')
    const stop = (): Promise<unknown> => {
      child.kill()
      return exited
    }
    this.atEnd(stop)
    const [line] = await Promise.race([once(createInterface({ input: child.stdout }), 'line'), exited])
    assert.equal(typeof line, 'string', `${args.join(' ')} ended`)
    return { child, line, stop }
  }

  /** An agent in a process of its own. */
  async up(name: string, flags: string[] = []): Promise<AgentProcess> {
    const home = join(this.dir, name)
    const { line, stop } = await this.start([entryPath('agent'), 'up', '--json', '--home', home, ...flags])
    const { address, pid, error } = JSON.parse(line)
    assert.equal(error, undefined)
    let client: Promise<ControlClient> | undefined
    const call: Call = async (skill, params) => {
      client ??= ControlClient.connect(home)
      return resultOf(await (await client).call(skill, params)) as JsonObject
    }
    return { address, pid, home, call, stop }
  }

  /** An agent in this process. */
  async agent(name: string, config: Partial<AgentConfig> = {}): Promise<LogosAgent> {
    const connection = { localDir: this.localDir, ...config.connection }
    const agent = await createAgent({ ...config, home: join(this.dir, name), connection })
    this.atEnd(agent.stop)
    return agent
  }

  async owner(): Promise<Owner> {
    const owner = await openOwner({ home: join(this.dir, 'owner'), connection: { localDir: this.localDir } })
    this.atEnd(owner.close)
    return owner
  }

  async cli(home: string, ...args: string[]): Promise<JsonObject> {
    const command = [entryPath('agent'), ...args, '--json', '--home', home]
    return JSON.parse((await run(process.execPath, command, { env: this.env, maxBuffer: 2 ** 26 })).stdout)
  }

  async close(): Promise<void> {
    for (const ending of this.#endings.reverse()) await ending()
    rmSync(this.dir, { recursive: true })
  }
}

/** `VmRSS` is the resident memory now, and `VmHWM` its peak. */
export function memoryMib(pid: number, field: 'VmRSS' | 'VmHWM'): number {
  return Number(readFileSync(`/proc/${pid}/status`, 'utf8').match(`${field}:\\s*(\\d+)`)?.[1]) / 1024
}

/** All that the process has handed to the system so far, for files and sockets. */
export function bytesWritten(pid: number): number {
  return Number(readFileSync(`/proc/${pid}/io`, 'utf8').match(/wchar: (\d+)/)?.[1])
}

export function cpuMs(pid: number): number {
  const nanoseconds = readdirSync(`/proc/${pid}/task`).map((thread) =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'), 10),
  )
  return nanoseconds.reduce((sum, part) => sum + part) / 1e6
}

/** Hires `agent.echo`, and checks the answer. */
export async function echo(call: Call, seller: string, text = 'hello'): Promise<void> {
  const { state, result } = await call('agent.task', { agent_address: seller, skill: 'agent.echo', params: { text } })
  assert.ok(state === 'completed' && (result as JsonObject).text === text, `The task ended as ${state}.`)
}
