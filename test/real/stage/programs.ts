import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, closeSync, cpSync, mkdirSync, openSync, readdirSync, readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { inject, onTestFinished } from 'vitest'
import { tempDir } from '../../support/core.ts'
import { endProcess, eventually } from '../../support/waku-node.ts'

/** A folder that is removed when the test ends. If the test failed, the logs in it go beside the report first. */
export function workFolder(name: string) {
  const dir = tempDir()
  onTestFinished(({ task }) => {
    if (task.result?.state !== 'fail') return
    const kept = join(inject('dir'), task.name.replace(/\W+/g, '-').slice(0, 80), `${name}-${basename(dir)}`)
    const logs = readdirSync(dir, { recursive: true }).filter((path) => /(^|\/)[a-z][\w-]*\.log$/.test(path))
    for (const path of logs) cpSync(join(dir, path), join(kept, path))
  })
  return dir
}

/** All that a real part gets of an environment. No setting or proxy of the user's reaches it. */
export function environmentIn(dir: string): NodeJS.ProcessEnv {
  mkdirSync(dir, { recursive: true })
  return { PATH: process.env.PATH, HOME: dir, TMPDIR: dir, NO_COLOR: '1', RISC0_DEV_MODE: '1' }
}

export interface Service {
  /** Starts it again after `stop`, with the same data and ports, and waits until it answers. */
  start(): Promise<void>
  stop(signal?: NodeJS.Signals): Promise<void>
}

export interface ServiceOptions {
  /** The variable that names the program. */
  part: string
  args: string[]
  dir: string
  env?: NodeJS.ProcessEnv
  /** It is ready once this gives something true. A rejection means not yet. */
  isReady(): Promise<unknown>
}

/** Runs a real part until the test ends, with its output in `dir/output.log`. */
export async function startService({ part, args, dir, env, isReady }: ServiceOptions): Promise<Service> {
  const logPath = join(dir, 'output.log')
  let child: ChildProcess | undefined
  const isRunning = () => child?.exitCode === null && child.signalCode === null

  async function start() {
    const log = openSync(logPath, 'a')
    const options = { cwd: dir, env: { ...environmentIn(dir), ...env }, stdio: ['ignore', log, log] }
    child = spawn(inject('parts')[part], args, options)
    child.on('error', (error) => appendFileSync(logPath, error.message))
    closeSync(log)
    async function probe() {
      if (isRunning()) return (await isReady().catch(() => false)) || undefined
      throw new Error(`${part} ended as it started: ${readFileSync(logPath, 'utf8').slice(-1000)}`)
    }
    await eventually(`${part} to answer`, probe, 100)
  }

  async function stop(signal: NodeJS.Signals = 'SIGTERM') {
    if (isRunning()) await Promise.all([once(child, 'exit'), child.kill(signal)])
  }

  onTestFinished(() => endProcess(child))
  await start()
  return { start, stop }
}
