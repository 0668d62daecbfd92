import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { text } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'
import { entryPath, packagePath } from '../../src/base/package.ts'
import { tempDir } from './core.ts'

const QUICK_SCRYPT = `--require ${JSON.stringify(packagePath('test/support/quick-scrypt-preload.cjs'))}`

/** A machine of its own for real `agent` processes: one local network, and a home for each name. */
export function testMachine(extraEnv = {}) {
  const dir = tempDir()
  const inherited = Object.entries(process.env).filter(([name]) => !/^(AGENT_|LOGOSCORE_|SEQUENCER)/.test(name))
  const own = { HOME: dir, AGENT_LOCAL_DIR: join(dir, 'local'), NODE_OPTIONS: QUICK_SCRYPT }
  const env = { ...Object.fromEntries(inherited), ...own, ...extraEnv }

  /** Starts the command; it is killed when the test ends. */
  function start(args, options = {}) {
    const child = spawn(process.execPath, [entryPath('agent'), ...args], { cwd: dir, env: { ...env, ...options.env } })
    const exited = once(child, 'exit')
    const kill = (signal = 'SIGKILL') => {
      child.kill(signal)
      return exited
    }
    onTestFinished(async () => void (await kill()))
    return { child, exited, kill }
  }

  async function run(args, options = {}) {
    const { child, exited } = start(args, options)
    child.stdin.end(options.input)
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), exited])
    return { code, stdout, stderr }
  }

  function home(name) {
    const path = join(dir, name)
    const inHome = (args, options) => run([...args, '--home', path], options)
    /** The JSON that the command prints; throws if it fails. */
    async function json(...args) {
      const { code, stdout, stderr } = await inHome([...args, '--json'])
      if (code !== 0) throw new Error(`agent ${args.join(' ')} failed: ${stdout}${stderr}`)
      return JSON.parse(stdout)
    }
    return {
      path,
      run: inHome,
      json,
      call: async (skill, params = {}) => (await json('call', skill, JSON.stringify(params))).result,
      /** Runs `agent up` in the foreground. Resolves with its status and `kill` once it answers. */
      async up(flags = [], options = {}) {
        const started = start(['up', ...flags, '--home', path, '--json'], options)
        const stderr = text(started.child.stderr)
        const line = await Promise.race([
          once(createInterface({ input: started.child.stdout }), 'line').then(([first]) => first),
          stderr.then((output) => JSON.stringify({ ok: false, error: output })),
        ])
        const status = JSON.parse(line)
        if (status.ok === false) throw new Error(`agent up failed: ${status.error}`)
        return { ...status, ...started }
      },
    }
  }

  return { dir, env, start, run, home }
}
