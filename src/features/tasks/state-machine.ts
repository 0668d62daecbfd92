import { Emitter } from '../../base/async/emitter.ts'

/** What a transition gives: the task's next value, and what must be done for it, in order. */
export type Step<Task, Effect> = { task: Task; effects: Effect[] }

/** A task's new value, with the one that it replaces. */
export type Change<Task> = { before: Task; task: Task }

/** Follows `step` with another that starts from its task. */
export function andThen<Task, Effect>(
  step: Step<Task, Effect>,
  next: (task: Task) => Step<Task, Effect>,
): Step<Task, Effect> {
  const { task, effects } = next(step.task)
  return { task, effects: [...step.effects, ...effects] }
}

interface Rules<Task, Event, Effect> {
  find(id: string): Task | undefined
  transition(task: Task, event: Event): Step<Task, Effect>
  /** Called before the step's effects, if the task has changed. */
  save(task: Task): void
  /** An effect may answer with an event, such as what the wallet said. That event is applied before any other. */
  carryOut(task: Task, effect: Effect): Event | undefined
}

/**
 * Applies events to tasks, one at a time. An event that an effect sets off elsewhere, as when the wallet reports the
 * payment that was just stopped, waits until the current one is done. All of it is synchronous, so a task's new state,
 * its money and its messages are one commit.
 */
export class StateMachine<Task, Event, Effect> {
  /** Emitted once a task's new value is saved, and before the effects of that step. */
  readonly changed = new Emitter<Change<Task>>()
  readonly #rules: Rules<Task, Event, Effect>
  readonly #waiting: (() => unknown)[] = []
  readonly #errors: unknown[] = []

  constructor(rules: Rules<Task, Event, Effect>) {
    this.#rules = rules
  }

  /** Applies the first event to a task that has not been saved yet. */
  begin(task: Task, event: Event): void {
    this.#inTurn(() => this.#step(task, event))
  }

  /** An event for an unknown task is dropped. */
  apply(id: string, event: Event): void {
    this.#inTurn(() => {
      const task = this.#rules.find(id)
      if (task) this.#step(task, event)
    })
  }

  #inTurn(work: () => unknown): void {
    this.#waiting.push(work)
    if (this.#waiting.length > 1) return
    for (const next of this.#waiting) this.#attempt(next)
    this.#waiting.length = 0
    if (this.#errors.length > 0) throw this.#errors.splice(0)[0]
  }

  #step(before: Task, event: Event): Task {
    const step = this.#rules.transition(before, event)
    let { task } = step
    if (task !== before) {
      this.#rules.save(task)
      this.#attempt(() => this.changed.emit({ before, task }))
    }
    for (const effect of step.effects) {
      this.#attempt(() => {
        const answer = this.#rules.carryOut(task, effect)
        if (answer) task = this.#step(task, answer)
      })
    }
    return task
  }

  /** A message that cannot be queued must not keep a payment from being stopped, so a failure is thrown only at the end. */
  #attempt(work: () => unknown): void {
    try {
      work()
    } catch (error) {
      this.#errors.push(error)
    }
  }
}
