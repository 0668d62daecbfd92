import { Emitter } from '../../base/async/emitter.ts'

/** A short wait before any money leaves. Unlike a pause it refuses nothing: spends are queued, and go once it ends. */
export class SpendingHold {
  readonly ended = new Emitter<void>()
  #isOn = false

  get isOn(): boolean {
    return this.#isOn
  }

  begin(): void {
    this.#isOn = true
  }

  end(): void {
    if (!this.#isOn) return
    this.#isOn = false
    this.ended.emit()
  }
}
