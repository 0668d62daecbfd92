import { createInterface, type Interface, type Key } from 'node:readline'
import { styleText } from 'node:util'
import wrapAnsi from 'wrap-ansi'
import { oneLine, printable } from '../../../base/values/text.ts'

export type Tone = 'plain' | 'quiet' | 'attention' | 'good' | 'bad'

export interface Terminal {
  input: NodeJS.ReadableStream & { isTTY?: boolean }
  output: NodeJS.WritableStream & { isTTY?: boolean; columns?: number }
}

interface Handlers {
  history: string[]
  complete(line: string): [string[], string]
  onLine(line: string): void
  onInterrupt(): void
  onClose(): void
}

const STYLES = { quiet: 'dim', attention: 'yellow', good: 'green', bad: 'red' } as const
/** Marks the rest of a long line, so that outside text cannot be padded into what looks like a new one. */
const CONTINUED = '    ┆ '
const BRACKETED_PASTE = { on: '\x1b[?2004h', off: '\x1b[?2004l' }
const WRAPPING = { on: '\x1b[?7h', off: '\x1b[?7l' }

/**
 * A transcript above a prompt that keeps what is being typed, with one live row between them. All text passes through
 * `printable` here, so the only control sequences on the terminal are this file's.
 */
export class Screen {
  readonly isInteractive: boolean
  readonly #output: Terminal['output']
  readonly #lines: Interface
  #live = ''
  #rowsAbovePrompt = 0
  #open = true

  constructor({ input, output }: Terminal, handlers: Handlers) {
    this.#output = output
    this.isInteractive = input.isTTY === true && output.isTTY === true && process.env.TERM !== 'dumb'
    this.#lines = createInterface({
      input,
      output: this.isInteractive ? output : undefined,
      terminal: this.isInteractive,
      history: handlers.history,
      historySize: 1000,
      removeHistoryDuplicates: true,
      completer: handlers.complete,
    })
    // A pasted text is one message, so none of its later lines can run as a command.
    let pasting = false
    const pasted: string[] = []
    input.on('keypress', (_: unknown, key?: Key) => {
      if (key?.name?.startsWith('paste-')) pasting = key.name === 'paste-start'
    })
    this.#lines.on('line', (line) => {
      this.#rowsAbovePrompt = 0
      pasted.push(line)
      if (!pasting) handlers.onLine(pasted.splice(0).join('\n'))
      this.#draw('')
    })
    this.#lines.on('SIGINT', () => {
      if (this.#lines.line === '' && pasted.length === 0) return handlers.onInterrupt()
      pasted.length = 0
      this.#lines.write(null, { ctrl: true, name: 'e' })
      this.#lines.write(null, { ctrl: true, name: 'u' })
    })
    this.#lines.on('close', () => {
      if (this.isInteractive) output.write(`${this.#erase()}${BRACKETED_PASTE.off}`)
      this.#open = false
      handlers.onClose()
    })
    if (this.isInteractive) output.write(BRACKETED_PASTE.on)
  }

  /**
   * Breaks text into rows that fit beside a margin, at spaces where it can. It keeps every space, so that the rows join
   * into the text again. Output that goes to a file or a pipe is not wrapped.
   */
  wrap(text: string, marginColumns = 0): string[] {
    if (!this.isInteractive) return text.split('\n')
    const columns = Math.max(20, this.#output.columns || 80) - marginColumns
    return wrapAnsi(text, columns, { hard: true, trim: false }).split('\n')
  }

  print(text: string, tone: Tone = 'plain'): void {
    const rows = printable(text)
      .split('\n')
      .flatMap((line) => {
        const [first = '', ...rest] = this.wrap(line)
        const continued = rest.length > 0 ? this.wrap(rest.join(''), CONTINUED.length) : []
        return [first, ...continued.map((row) => CONTINUED + row)]
      })
    this.#draw(`${this.#style(rows.join('\n'), tone)}\n`)
  }

  /** Shows a row that the next call replaces. An empty text removes it. */
  setLive(text: string, tone: Tone = 'plain'): void {
    this.#live = text && this.#style(oneLine(text), tone)
    this.#draw('')
  }

  setPrompt(text: string, tone: Tone = 'plain'): void {
    this.#draw('', () => this.#lines.setPrompt(this.#style(oneLine(text), tone)))
  }

  close(): void {
    this.#lines.close()
  }

  #style(text: string, tone: Tone): string {
    return tone === 'plain' || !this.isInteractive || process.env.NO_COLOR ? text : styleText(STYLES[tone], text)
  }

  #erase(): string {
    const rows = this.#lines.getCursorPos().rows + this.#rowsAbovePrompt
    return `${rows > 0 ? `\x1b[${rows}A` : ''}\r\x1b[J`
  }

  #draw(transcript: string, change?: () => void): void {
    if (!this.isInteractive || !this.#open) {
      this.#output.write(transcript)
      return
    }
    const live = this.#live && `${WRAPPING.off}${this.#live}${WRAPPING.on}\n`
    this.#output.write(this.#erase() + transcript + live)
    // Readline would otherwise redraw from where a wrapped prompt used to begin, which is now in the transcript.
    Object.assign(this.#lines, { prevRows: 0 })
    this.#rowsAbovePrompt = live ? 1 : 0
    change?.()
    this.#lines.prompt(true)
  }
}
