/** A value that is made at its first use, such as a connection. Callers share one attempt, and a failed one is forgotten. */
export class Lazy<Value> {
  readonly #make: () => Promise<Value>
  #attempt: Promise<Value> | undefined

  constructor(make: () => Promise<Value>) {
    this.#make = make
  }

  /** The attempt that is under way or has succeeded. Reading it starts none. */
  get started(): Promise<Value> | undefined {
    return this.#attempt
  }

  get(): Promise<Value> {
    if (this.#attempt) return this.#attempt
    const attempt = this.#make().catch((error: unknown) => {
      if (this.#attempt === attempt) this.forget()
      throw error
    })
    this.#attempt = attempt
    return attempt
  }

  /** The next use makes the value anew. */
  forget(): void {
    this.#attempt = undefined
  }
}
