import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createInterface } from 'node:readline'
import { onTestFinished } from 'vitest'
import { packagePath } from '../../src/values/package.ts'
import { resultOf } from '../../src/values/reply.ts'
import { tempDir } from './core.ts'
import { testMachine } from './processes.ts'

export const TEST_HOST = packagePath('build/out/test_host')

/** A module's folder that borrows Node and the npm packages from this machine, which is quicker than a bundle. */
export function stageRuntime(folder: string, built = ['agent_plugin.so']) {
  for (const [path, target] of [
    ['bin/node', process.execPath],
    ['node_modules', packagePath('node_modules')],
  ]) {
    mkdirSync(dirname(join(folder, path)), { recursive: true })
    symlinkSync(target, join(folder, path))
  }
  for (const file of ['libagent.so', 'agent_bridge.node', ...built]) {
    cpSync(packagePath(`build/out/${file}`), join(folder, file))
  }
  for (const path of ['package.json', 'dist/js']) cpSync(packagePath(path), join(folder, path), { recursive: true })
  return folder
}

export function childrenOf(pid: number): number[] {
  const tasks = readdirSync(`/proc/${pid}/task`)
  return tasks
    .flatMap((task) => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').match(/\d+/g) ?? [])
    .map(Number)
}

/**
 * Our own stand-in for Logos Core: a process for each module, and calls over Qt Remote Objects with tokens.
 * Without `modulesDir` it has the one module `agent`, from the build. It stops when the test ends.
 */
export async function startModuleHost({ env: extraEnv = {}, modulesDir = undefined, dir = tempDir() } = {}) {
  const env = {
    ...testMachine().env,
    TMPDIR: dir,
    LOGOS_INSTANCE_ID: 'test',
    TEST_HOST_SECRET: randomBytes(16).toString('hex'),
    ...extraEnv,
  }
  modulesDir ??= dirname(stageRuntime(join(dir, 'modules/agent')))
  const started = new Set()
  const modules = new Map()

  function start(...args) {
    const child = spawn(TEST_HOST, args, { env, cwd: dir, stdio: ['pipe', 'pipe', 'inherit'] })
    child.stdin.on('error', () => {})
    const exited = once(child, 'exit')
    const end = async (signal) => void (await Promise.all([exited, signal ? child.kill(signal) : child.stdin.end()]))
    const process = { child, exited, end, lines: createInterface({ input: child.stdout }) }
    started.add(process)
    return process
  }

  async function serve(...args) {
    const process = start(...args)
    const [first] = await Promise.race([once(process.lines, 'line'), process.exited])
    if (first !== 'ready') throw new Error(`The test host could not run: ${args.join(' ')}`)
    return process
  }

  /** A caller in a process of its own. It hears the events of each module that it has called. */
  function connect() {
    const { child, lines, end, exited } = start('client')
    const waiting = new Map()
    const events = []
    const listeners = []
    lines.on('line', (line) => {
      const [kind, ...fields] = JSON.parse(line)
      if (kind === 'reply') return waiting.get(fields[0])(fields[1])
      events.push({ module: fields[0], event: fields[1], args: fields[2] })
      for (const listener of listeners) listener(events.at(-1))
    })
    const gone = exited.then(() => ({ ok: false, code: 'interrupted', error: 'The caller has ended.' }))
    return {
      events,
      onEvent: (listener) => void listeners.push(listener),
      /** The method's return value; rejects if the host could not make the call. */
      async call(module, method, args = []) {
        const id = waiting.size
        const reply = new Promise((resolve) => waiting.set(id, resolve))
        child.stdin.write(`${JSON.stringify([id, module, method, args])}\n`)
        return resultOf(await Promise.race([reply, gone]))
      },
      kill: () => end('SIGKILL'),
    }
  }

  async function stop() {
    // Modules go in the reverse order of their loading, so that each can still use the others as it stops.
    for (const process of [...started].reverse()) await process.end()
  }
  onTestFinished(stop)
  await serve('tokens')

  return {
    ...connect(),
    env,
    connect,
    stop,
    stateDir: (name) => join(dir, 'data', name),
    pid: (name) => modules.get(name).child.pid,
    async load(name) {
      modules.set(name, await serve('module', join(modulesDir, name, `${name}_plugin.so`), join(dir, 'data', name)))
    },
    unload: (name, signal = undefined) => modules.get(name).end(signal),
  }
}
