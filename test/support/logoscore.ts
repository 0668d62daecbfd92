import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { expect, onTestFinished } from 'vitest'
import { tempDir } from './core.ts'
import { testMachine } from './processes.ts'

export const { LOGOSCORE_BIN } = process.env

/** The real daemon, with the shape of `startModuleHost`. `events` is what `logoscore watch agent` prints. */
export async function startLogoscore({ env: extraEnv, modulesDir }) {
  const dir = tempDir()
  const env = { ...testMachine().env, TMPDIR: dir, LOGOSCORE_CONFIG_DIR: join(dir, 'config'), ...extraEnv }
  const started = []
  function start(...args) {
    const child = spawn(LOGOSCORE_BIN, args, { env, cwd: dir, stdio: ['ignore', 'pipe', 'ignore'] })
    started.push({ child, exited: once(child, 'exit') })
    return createInterface({ input: child.stdout })
  }
  onTestFinished(async () => {
    for (const { child, exited } of started) await Promise.all([exited, child.kill()])
  })
  const run = async (...args) => JSON.parse((await promisify(execFile)(LOGOSCORE_BIN, args, { env })).stdout)

  start('-D', '-m', modulesDir)
  await expect.poll(() => existsSync(join(dir, 'config/daemon/state.json'))).toBe(true)
  const events = []
  return {
    events,
    async load(name) {
      await run('load-module', name)
      if (name !== 'agent') return
      start('watch', name).on('line', (line) => {
        const { module, event, data } = JSON.parse(line)
        events.push({ module, event, args: Object.values(data ?? {}) })
      })
    },
    unload: (name) => run('unload-module', name),
    call: async (module, method, args = []) => (await run('call', module, method, ...args.map(String))).result,
  }
}
