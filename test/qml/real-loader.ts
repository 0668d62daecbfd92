import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { onTestFinished } from 'vitest'
import { tempDir } from '../support/core.ts'

export const { BASECAMP_BIN } = process.env

/**
 * Opens the installed app in `BASECAMP_BIN`: Basecamp's own loader, sandbox and core in a bare window. It answers each
 * line of JSON on its input with one line, and has the actions of Driver.qml, `modules`, `load` and `wait`.
 */
export function startRealLoader(userDir, env) {
  const child = spawn(BASECAMP_BIN, ['--user-dir', userDir, 'agent_owner'], { env: { ...env, TMPDIR: tempDir() } })
  let log = ''
  child.stderr.on('data', (data) => (log += data))
  child.stdin.on('error', () => {})
  const ended = once(child, 'close')
  onTestFinished(async () => {
    child.stdin.end()
    await ended
  })
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  return {
    log: () => log,
    async nextAnswer() {
      const { done, value } = await lines.next()
      return done ? { error: `Basecamp ended:\n${log.slice(-4000)}` } : JSON.parse(value)
    },
    send(command) {
      // Its calls cannot be altered on their way, so here the app takes its full time.
      child.stdin.write(`${JSON.stringify(command.action === 'hurry' ? { action: 'wait', args: [0] } : command)}\n`)
    },
  }
}
