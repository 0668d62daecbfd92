import { createReadStream, existsSync, renameSync, statSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { destination, pino, stdTimeFunctions } from 'pino'
import type { Encryption } from '../base/store/encryption.ts'
import { writePrivateFile } from '../base/store/files.ts'
import type { Log } from '../base/values/log.ts'
import { isSealedLine, openLine, sealLine } from './log-lines.ts'

/** At this size the log moves to `agent.log.1`, replacing the one before. */
const ROTATE_BYTES = 10 * 1024 * 1024

/** JSON lines, each encrypted if there is a `key`. `AGENT_LOG_LEVEL` sets the level. */
export function openLogFile(path: string, key?: Buffer): { log: Log; close(): void } {
  const file = destination({ dest: path, sync: true, mode: 0o600, maxLength: ROTATE_BYTES })
  // A full disk is reported by the store; losing log lines must not end the process first.
  file.on('error', () => {})
  let size = statSync(path).size
  let open = true
  const write = (text: string): void => {
    if (!open) return
    const line = key ? `${sealLine(text.trimEnd(), key)}\n` : text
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

/** Encrypts or decrypts the log and the one before it, if they are in the other state. */
export async function convertLog(path: string, { key, isOn }: Encryption): Promise<void> {
  for (const file of [path, `${path}.1`]) {
    if (!existsSync(file) || !(await startsInOtherState(file, isOn))) continue
    const lines = (await readFile(file, 'utf8')).split('\n').filter(Boolean)
    const opened = lines.map((line) => openLine(line, key))
    await writePrivateFile(file, opened.map((line) => `${isOn ? sealLine(line, key) : line}\n`).join(''))
  }
}

async function startsInOtherState(path: string, isSealed: boolean): Promise<boolean> {
  const [start] = await createReadStream(path, { encoding: 'utf8', end: 63 }).toArray()
  return start !== undefined && isSealedLine(String(start)) !== isSealed
}
