import { printable } from '../../../base/values/text.ts'
import type { Screen } from './screen.ts'

/** Marks each row of an agent's words, so that none can pass for a line of the console's own. */
const GUTTER = '│ '

/** An agent's words as they arrive: finished rows join the transcript, and the last one stays live. */
export class Speech {
  readonly #screen: Screen
  #said = ''
  #unfinished = ''

  constructor(screen: Screen) {
    this.#screen = screen
  }

  add(text: string): void {
    this.#said += text
    const rows = this.#screen.wrap(this.#unfinished + printable(text).replaceAll('\t', '  '), GUTTER.length)
    this.#unfinished = rows.pop() ?? ''
    if (rows.length > 0) this.#screen.print(rows.map((row) => GUTTER + row).join('\n'))
    this.#screen.setLive(GUTTER + this.#unfinished)
  }

  /** Ends the passage. `whole` is its final text, of which any part not yet shown is added. */
  end(whole = ''): void {
    const said = this.#said.trim()
    if (said === '') this.add(whole)
    else if (whole !== '' && whole.trim() !== said)
      this.add(whole.startsWith(this.#said) ? whole.slice(this.#said.length) : `\n${whole}`)
    this.#screen.setLive('')
    if (this.#unfinished !== '') this.#screen.print(GUTTER + this.#unfinished)
    this.#said = ''
    this.#unfinished = ''
  }
}
