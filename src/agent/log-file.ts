import { renameSync, statSync } from 'node:fs'
import { destination, pino, stdTimeFunctions } from 'pino'
import type { Log } from '../base/values/log.ts'

/** At this size the log moves to `agent.log.1`, replacing the one before. */
const ROTATE_BYTES = 10 * 1024 * 1024

/** JSON lines. `AGENT_LOG_LEVEL` sets the level. */
export function openLogFile(path: string): { log: Log; close(): void } {
  const file = destination({ dest: path, sync: true, mode: 0o600, maxLength: ROTATE_BYTES })
  // A full disk is reported by the store; losing log lines must not end the process first.
  file.on('error', () => {})
  let size = statSync(path).size
  let open = true
  const write = (line: string): void => {
    if (!open) return
    size += line.length
    if (size > ROTATE_BYTES) {
      renameSync(path, `${path}.1`)
      file.reopen()
      size = line.length
    }
    file.write(line)
  }
  const options = {
    level: process.env.AGENT_LOG_LEVEL?.trim().toLowerCase() || 'info',
    base: null,
    timestamp: stdTimeFunctions.isoTime,
    formatters: { level: (level: string) => ({ level }) },
  }
  return {
    log: pino(options, { write }),
    close() {
      open = false
      file.destroy()
    },
  }
}
