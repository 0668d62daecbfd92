import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import { AgentError } from '../../src/base/values/errors.ts'
import type { Machine } from './machine.ts'
import type { Random } from './random.ts'
import type { World } from './world.ts'

/** The chance of a kill at each place, by how the place's name ends. Rare places get more, so that all are visited. */
const KILL_CHANCES = { transfer: 0.07, commit: 0.008, message: 0.004, operation: 0.004, call: 0.0001 }
const MAX_KILLS = 4
const JUMPS_MS = [20 * SECOND_MS, 2 * MINUTE_MS, 2 * MINUTE_MS, 20 * MINUTE_MS, 2 * HOUR_MS]

type Cut = { from?: string; to?: string }

/** All that goes wrong. Each seed has a mix of its own, so that no fault always hides behind another. */
export class Faults {
  readonly #world: World
  readonly #random: Random
  #mix: { kills: number; drop: number; timeOut: number; lag: number } | undefined
  #killsLeft = MAX_KILLS
  #spared: string | undefined
  readonly #cuts = new Set<Cut>()

  constructor(world: World, random: Random) {
    this.#world = world
    this.#random = random
  }

  begin(forMs: number) {
    const { local, timeline } = this.#world
    const { pick, between, chance } = this.#random
    this.#mix = {
      kills: pick([0.5, 1, 2]),
      drop: pick([0, 0.2, 0.6]),
      timeOut: pick([0, 0.15, 0.4]),
      lag: pick([0, 0.02, 0.2]),
    }
    local.chain.proofMs = pick([0, 300, 3000])
    local.chain.blockMs = pick([0, 0, 200, 1000])
    local.delivery.faults = {
      loss: pick([0, 0.1, 0.3]),
      repeat: pick([0, 0.3]),
      reorder: pick([0, 0.5]),
      delayMs: pick([0, 20, 400]),
    }
    local.delivery.blocks = (from, to) =>
      ![from, to].every((node) => node.startsWith(this.#spared)) &&
      [...this.#cuts].some((cut) => (cut.from ?? from) === from && (cut.to ?? to) === to)
    const events = [this.#partition, this.#partition, this.#jump, this.#jump, this.#reloadWallet, this.#spoilStorage]
    for (const event of events.filter(() => chance(0.35))) {
      timeline.after(between(0, pick([1000, forMs / 2])), () => event.call(this, pick(this.#world.machines)))
    }
    timeline.after(forMs, () => this.#end())
  }

  /** From now on no message is lost, and this agent's copies are neither killed nor cut off. */
  spare(name: string) {
    this.#spared = name
    this.#world.local.delivery.faults.loss = 0
  }

  maybeKill(machine: Machine, place: string) {
    const { pick, between, chance } = this.#random
    if (!this.#mix || this.#killsLeft === 0 || machine.name === this.#spared) return
    if (!chance(this.#mix.kills * KILL_CHANCES[place.slice(place.lastIndexOf(' ') + 1)])) return
    this.#killsLeft--
    this.#world.count('kills')
    this.#world.count(`kills ${place}`)
    machine.kill(place, { downMs: between(1, pick([50, 3000, 3000, 90_000])), walletDies: chance(0.5) })
  }

  /** What becomes of a transaction. */
  fate() {
    const { pick, chance } = this.#random
    if (!this.#mix) return {}
    const fate = {
      drop: chance(this.#mix.drop),
      loseReply: chance(this.#mix.timeOut),
      delayMs: chance(0.15) ? pick([2000, 8000, 40_000]) : undefined,
    }
    if (fate.drop) this.#world.count('dropped transactions')
    return fate
  }

  /** A call's answer may be late, or may never come while its work goes on. */
  async disturb(module: string, kind: string, answer: Promise<unknown>) {
    const { between, chance } = this.#random
    const { timeline } = this.#world
    if (!this.#mix) return answer
    const mayTimeOut = module === 'lez_core' || module === 'sequencer'
    if (mayTimeOut && chance(this.#mix.timeOut / (kind === 'a transfer' ? 1 : 100))) {
      this.#world.count('time-outs')
      timeline.note(`${kind} to ${module} times out`)
      await timeline.sleep(between(0, 2000))
      throw new AgentError('timeout', `${module} did not answer.`)
    }
    if (chance(this.#mix.lag)) await timeline.sleep(between(0, 30))
    return answer
  }

  /** Cuts a machine off in one direction or in both. */
  #partition({ name }: Machine) {
    const { pick, between } = this.#random
    this.cut(
      pick([[{ from: name }], [{ to: name }], [{ from: name }, { to: name }]]),
      between(2000, pick([15_000, 120_000])),
    )
  }

  cut(cuts: Cut[], forMs: number) {
    this.#announce('partitions', `${JSON.stringify(cuts)} is cut for ${forMs} ms`)
    for (const cut of cuts) {
      this.#cuts.add(cut)
      this.#world.timeline.after(forMs, () => this.#cuts.delete(cut))
    }
  }

  #jump(machine: Machine) {
    const { pick, between, chance } = this.#random
    const isLeap = chance(0.1)
    const byMs = isLeap ? pick([2, 8, 40]) * DAY_MS : pick(JUMPS_MS) * pick([1, -1])
    const move = (deltaMs) => {
      machine.skewMs += deltaMs
      this.#announce('clock jumps', `the clock of ${machine.name} jumps by ${deltaMs} ms`)
    }
    move(byMs)
    if (!isLeap && chance(0.5)) this.#world.timeline.after(between(1000, 30_000), () => move(-byMs))
  }

  #reloadWallet({ name, process }: Machine) {
    if (!process || name === 'owner') return
    this.#announce('wallet reloads', `the wallet module of ${name} is reloaded`)
    void process.reloadWallet()
  }

  #spoilStorage() {
    const { pick } = this.#random
    const faults = {
      delayMs: pick([0, 500]),
      eventsFirst: pick([true, false]),
      upload: pick([undefined, 'cut']),
      download: pick([undefined, 'cut', 'short', 'corrupt']),
    }
    this.#announce('storage faults', `storage goes wrong: ${JSON.stringify(faults)}`)
    Object.assign(this.#world.local.storage.faults, faults)
  }

  #announce(figure: string, text: string) {
    this.#world.count(figure)
    this.#world.timeline.note(text)
  }

  #end() {
    const { local, timeline } = this.#world
    timeline.note('no new faults from here on')
    this.#mix = undefined
    local.delivery.faults = {}
    Object.assign(local.storage.faults, { upload: undefined, download: undefined })
  }
}
