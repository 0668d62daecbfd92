import { existsSync, rmSync } from 'node:fs'
import { convertLog, openLogFile } from '../../../agent/log-file.ts'
import type { Log } from '../../../base/values/log.ts'
import { logKeyOf } from '../log-key.ts'
import { daemonFiles } from './logoscore.ts'

const LONGEST_LINE = 2000

/** A payload as JSON gives it, in bytes or as text, or as a node's own log does. The line may be cut inside it. */
const PAYLOAD = /(payload\\?"?\s*[:=]\s*)(?:@?\[[^\]]*\]?|\\?"[^"]*"?|[^\s,})]+)/gi

/** `delivery_module` prints every message that passes, at nearly four times its size. */
export function withoutPayloads(line: string): string {
  const clean = line.replace(PAYLOAD, '$1(left out)')
  return clean.length > LONGEST_LINE ? `${clean.slice(0, LONGEST_LINE)}…` : clean
}

/** The log of a home's daemon. It is rotated as the agent's own is, and encrypted with the same key. */
export class DaemonLog implements Log {
  readonly #path: string
  readonly #findKey: () => Promise<Buffer | undefined>
  #key: Buffer | undefined
  #file: ReturnType<typeof openLogFile>
  #isClosed = false

  static async open(home: string, passphrase: string | undefined): Promise<DaemonLog> {
    const path = daemonFiles(home).log
    const findKey = (): Promise<Buffer | undefined> => logKeyOf(home, passphrase)
    const key = await findKey()
    if (key) await convertLog(path, { key, isOn: true })
    return new DaemonLog(path, findKey, key)
  }

  private constructor(path: string, findKey: () => Promise<Buffer | undefined>, key: Buffer | undefined) {
    this.#path = path
    this.#findKey = findKey
    this.#key = key
    this.#file = openLogFile(path, key)
  }

  readonly debug: Log['debug'] = (...line) => this.#current().debug(...line)
  readonly info: Log['info'] = (...line) => this.#current().info(...line)
  readonly warn: Log['warn'] = (...line) => this.#current().warn(...line)
  readonly error: Log['error'] = (...line) => this.#current().error(...line)

  /** Keeps a line that the daemon or one of its modules printed, at the level that the daemon gave it. */
  printed(line: string): void {
    const text = withoutPayloads(line)
    if (/\[(critical|error)\]|^Error:/.test(text)) this.error({}, text)
    else if (/\[warning\]|^Warning:/.test(text)) this.warn({}, text)
    else this.info({}, text)
  }

  /** A home gets its first passphrase as the agent starts, and only then is there a key. What came before is dropped. */
  async protectIfWanted(): Promise<void> {
    if (this.#key) return
    this.#key = await this.#findKey()
    if (this.#key) for (const path of [this.#path, `${this.#path}.1`]) rmSync(path, { force: true })
  }

  close(): void {
    this.#isClosed = true
    this.#file.close()
  }

  /** The file is removed when the home is encrypted, and a person may remove it too. */
  #current(): Log {
    if (!this.#isClosed && !existsSync(this.#path)) {
      this.#file.close()
      this.#file = openLogFile(this.#path, this.#key)
    }
    return this.#file.log
  }
}
