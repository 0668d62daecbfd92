import type { Json } from '../../base/values/json.ts'
import { type Failure, failureOf, type Reply } from '../../base/values/reply.ts'
import { oneLine, printable } from '../../base/values/text.ts'
import type { Progress } from '../../core/gate/skill.ts'
import { formatProgress, formatValue } from './format.ts'

const CLEAR_LINE = '\r\x1b[K'

/** Everything that the CLI prints passes through here, so nobody's text can steer the terminal. */
export class Output {
  readonly json: boolean
  #progress: { shown: Progress; startedMs: number; ticker?: NodeJS.Timeout } | undefined

  constructor(json: boolean) {
    this.json = json
  }

  /** The command's one result: `value` with `--json`, else `forPeople` or a plain rendering of `value`. */
  result(value: Json, forPeople?: string): void {
    this.#endProgress()
    // JSON leaves C1 and direction controls raw; `printable` writes them as the same escapes that JSON reads.
    const text = printable(this.json ? JSON.stringify(value) : (forPeople ?? formatValue(value)))
    if (text !== '') process.stdout.write(`${text}\n`)
  }

  /** A skill's outcome. With `--json` it is the whole envelope. */
  reply(reply: Reply, forPeople: (result: Json) => string = formatValue): void {
    if (reply.ok) this.result(reply, this.json ? undefined : forPeople(reply.result))
    else this.#fail(reply)
  }

  /** A remark for people, on stderr. */
  note(text: string): void {
    this.#endProgress()
    process.stderr.write(`${printable(text)}\n`)
  }

  failure(error: unknown): void {
    this.#fail(failureOf(error))
  }

  /** One line that updates in place, on a terminal only. It is cleared by whatever is printed next. */
  progress(progress: Progress): void {
    if (!process.stderr.isTTY) return
    const isNew = this.#progress?.shown.stage !== progress.stage
    if (isNew) this.#endProgress()
    this.#progress ??= { shown: progress, startedMs: Date.now() }
    const state = this.#progress
    state.shown = progress
    state.ticker ??= setInterval(() => {
      const line = oneLine(formatProgress(state.shown, Date.now() - state.startedMs))
      process.stderr.write(CLEAR_LINE + line.slice(0, (process.stderr.columns || 80) - 1))
    }, 200).unref()
  }

  #fail(failure: Failure): void {
    process.exitCode = 1
    if (this.json) this.result(failure)
    else this.note(`error: ${failure.error}`)
  }

  #endProgress(): void {
    if (!this.#progress) return
    clearInterval(this.#progress.ticker)
    this.#progress = undefined
    process.stderr.write(CLEAR_LINE)
  }
}
