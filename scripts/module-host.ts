// Drives the Qt test host, for the tests and the benchmark.
import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { cpSync, mkdirSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createInterface, type Interface } from 'node:readline'
import { packagePath } from '../src/base/package.ts'
import type { Json } from '../src/base/values/json.ts'
import { type Reply, resultOf } from '../src/base/values/reply.ts'

export const TEST_HOST = packagePath('build/out/test_host')

export type HostEvent = { module: string; event: string; args: Json[] }

/** A caller in a process of its own. It hears the events of each module that it has called. */
export interface HostClient {
  events: HostEvent[]
  onEvent(listener: (event: HostEvent) => void): void
  /** The method's return value. Rejects if the host could not make the call. */
  call(module: string, method: string, args?: Json[]): Promise<Json>
  kill(): Promise<void>
}

export interface ModuleHost extends HostClient {
  env: NodeJS.ProcessEnv
  connect(): HostClient
  load(name: string): Promise<void>
  unload(name: string, signal?: NodeJS.Signals): Promise<void> | undefined
  pid(name: string): number | undefined
  stateDir(name: string): string
  stop(): Promise<void>
}

export interface HostOptions {
  /** An empty folder with a short path, as sockets go in it. */
  dir: string
  env: NodeJS.ProcessEnv
  /** By default, the one module `agent`, from the build. */
  modulesDir?: string
  atEnd(stop: () => Promise<void>): void
}

interface HostProcess {
  pid: number | undefined
  lines: Interface
  exited: Promise<unknown[]>
  write(line: string): void
  end(signal?: NodeJS.Signals): Promise<void>
}

/** A module's folder that borrows Node and the npm packages from this machine, which is quicker than a bundle. */
export function stageRuntime(folder: string, built = ['agent_plugin.so']): string {
  mkdirSync(join(folder, 'bin'), { recursive: true })
  symlinkSync(process.execPath, join(folder, 'bin/node'))
  symlinkSync(packagePath('node_modules'), join(folder, 'node_modules'))
  for (const file of ['libagent.so', 'agent_bridge.node', ...built]) {
    cpSync(packagePath(`build/out/${file}`), join(folder, file))
  }
  for (const path of ['package.json', 'dist/js']) cpSync(packagePath(path), join(folder, path), { recursive: true })
  return folder
}

/** Our own stand-in for Logos Core: a process for each module, and calls over Qt Remote Objects with tokens. */
export async function launchModuleHost(options: HostOptions): Promise<ModuleHost> {
  const { dir, modulesDir = dirname(stageRuntime(join(dir, 'modules/agent'))) } = options
  const secret = randomBytes(16).toString('hex')
  const env = { ...options.env, TMPDIR: dir, LOGOS_INSTANCE_ID: 'test', TEST_HOST_SECRET: secret }
  const started: HostProcess[] = []
  const modules = new Map<string, HostProcess>()
  const stateDir = (name: string): string => join(dir, 'data', name)

  function start(...args: string[]): HostProcess {
    const child = spawn(TEST_HOST, args, { env, cwd: dir, stdio: ['pipe', 'pipe', 'inherit'] })
    child.stdin.on('error', () => {})
    const exited = once(child, 'exit')
    const running: HostProcess = {
      pid: child.pid,
      lines: createInterface({ input: child.stdout }),
      exited,
      write: (line) => child.stdin.write(`${line}\n`),
      end: async (signal) => void (await Promise.all([exited, signal ? child.kill(signal) : child.stdin.end()])),
    }
    started.push(running)
    return running
  }

  async function serve(...args: string[]): Promise<HostProcess> {
    const running = start(...args)
    const [first] = await Promise.race([once(running.lines, 'line'), running.exited])
    if (first !== 'ready') throw new Error(`The test host could not run: ${args.join(' ')}`)
    return running
  }

  // Modules go in the reverse order of their loading, so that each can still use the others as it stops.
  async function stop(): Promise<void> {
    for (const running of started.toReversed()) await running.end()
  }
  options.atEnd(stop)
  await serve('tokens')

  const connect = (): HostClient => clientOf(start('client'))
  return {
    ...connect(),
    ...{ env, connect, stop, stateDir },
    pid: (name) => modules.get(name)?.pid,
    async load(name) {
      modules.set(name, await serve('module', join(modulesDir, name, `${name}_plugin.so`), stateDir(name)))
    },
    unload: (name, signal) => modules.get(name)?.end(signal),
  }
}

function clientOf({ lines, write, end }: HostProcess): HostClient {
  const waiting = new Map<number, (reply: Reply) => void>()
  const events: HostEvent[] = []
  const listeners = [(event: HostEvent): void => void events.push(event)]
  let lastId = 0
  lines.on('line', (line) => {
    const message = JSON.parse(line) as ['reply', number, Reply] | ['event', string, string, Json[]]
    if (message[0] === 'reply') waiting.get(message[1])?.(message[2])
    else for (const listener of listeners) listener({ module: message[1], event: message[2], args: message[3] })
  })
  lines.on('close', () => {
    for (const settle of waiting.values()) settle({ ok: false, code: 'interrupted', error: 'The caller has ended.' })
  })
  return {
    events,
    onEvent: (listener) => void listeners.push(listener),
    async call(module, method, args = []) {
      const id = ++lastId
      write(JSON.stringify([id, module, method, args]))
      return resultOf(await new Promise<Reply>((resolve) => waiting.set(id, resolve)).finally(() => waiting.delete(id)))
    },
    kill: () => end('SIGKILL'),
  }
}
