import { MINUTE_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import { imageOf, putBack, type Way } from './images.ts'
import type { Loss } from './losses.ts'
import type { Machine } from './machine.ts'
import { insist } from './people.ts'
import type { Random } from './random.ts'
import { checkPurchases } from './task-invariants.ts'
import type { Workload } from './workload.ts'
import type { World } from './world.ts'

/** A run has one of these at most, beside its other faults. */
export const MISHAPS = ['backup', 'backup', 'phrase', 'copy', 'twin', 'absence', 'lies'] as const
export type Mishap = (typeof MISHAPS)[number]

/** Past every deadline of a task. */
const ABSENCE_MS = 8 * MINUTE_MS

/** A lone agent asks after copies every 10 minutes, and the faults may take its first question. */
const NOTICED_WITHIN_MS = 25 * MINUTE_MS

/** What befalls a whole agent, and what its people do about it. */
export class Mishaps {
  readonly #world: World
  readonly #workload: Workload
  readonly #random: Random

  constructor(world: World, workload: Workload, random: Random) {
    this.#world = world
    this.#workload = workload
    this.#random = random
  }

  /** Resolves once the agent is at work again. Lies are told in the errands themselves. */
  async run(mishap: Mishap | undefined) {
    const { pick, chance } = this.#random
    const { agents } = this.#world
    if (mishap === undefined || mishap === 'lies') return
    const agent = pick([agents[0], ...agents])
    if (mishap === 'absence') return this.#vanish(agent)
    if (mishap === 'twin') return this.#runTwice(agent)
    const busy = mishap !== 'phrase' && chance(0.5) && (await this.#nextToTakeOnWork())
    await this.#restore(busy || agent, mishap, Boolean(busy))
    if (chance(0.15)) await this.#restore(pick(agents), mishap)
  }

  /** A home is most in doubt when it comes back with work that the lost one has finished. */
  #nextToTakeOnWork() {
    return new Promise<Machine | undefined>((resolve) => {
      this.#world.tookOnWork.on(resolve)
      this.#world.timeline.after(25 * SECOND_MS, () => resolve(undefined))
    })
  }

  async #restore(agent: Machine, way: Way, isBusy = false) {
    const { between, pick } = this.#random
    const { timeline, losses } = this.#world
    const image = await this.#save(agent, isBusy)
    if (isBusy) await timeline.sleep(pick([0, 15 * SECOND_MS, 15 * SECOND_MS]))
    await this.#someCommits(agent, pick([10, 40, 200]))
    await timeline.sleep(pick([0, 0, between(0, 10 * SECOND_MS)]))
    agent.shutDown()
    const lost = imageOf(this.#world, agent)
    timeline.note(`${agent.name} is lost, and comes back from a ${way}`)
    this.#world.count(`restores from a ${way}`)
    const loss: Loss = { agent: agent.name, kept: putBack(this.#world, agent, image, way), lost }
    losses.all.push(loss)
    await timeline.sleep(between(1, pick([50, 3000, 90_000])))
    const clockMs = timeline.now() + agent.skewMs
    await agent.restart()
    loss.startClockMs = Math.min(clockMs, timeline.now() + agent.skewMs)
    await this.#workload.carryOn(agent)
  }

  /** A second home of the agent starts while the first runs. Once they have found each other, one is stopped for good. */
  async #runTwice(agent: Machine) {
    const { between, pick, chance } = this.#random
    const { timeline, faults, losses } = this.#world
    const areInReach = chance(0.6)
    if (areInReach) faults.spare(agent.name)
    const image = await this.#save(agent)
    await timeline.sleep(between(0, pick([100, 10_000])))
    const twin = this.#world.addTwin(agent)
    const kept = putBack(this.#world, twin, image, pick(['backup', 'copy']))
    const overlap = { agent: agent.name, fromMs: timeline.now(), toMs: Infinity }
    if (!areInReach) losses.overlaps.push(overlap)
    this.#world.count(areInReach ? 'live copies in reach' : 'live copies out of reach')
    await twin.restart()
    const spending = this.#workload.spendOnBoth(agent, twin)
    const hasStoodBy = await this.#untilOneStandsBy([agent, twin], areInReach ? 10 * SECOND_MS : NOTICED_WITHIN_MS)
    overlap.toMs = timeline.now()
    if (hasStoodBy) await this.#workload.tryToSpend(hasStoodBy)
    await timeline.sleep(between(0, 20 * SECOND_MS))

    const keepsTwin = chance(0.3)
    const stopped = keepsTwin ? agent : twin
    stopped.shutDown()
    timeline.note(`${stopped.node} is stopped for good`)
    const lost = imageOf(this.#world, stopped)
    // A copy that has stood by all along has done nothing that could be lost with it.
    if (keepsTwin || !areInReach) losses.all.push({ agent: agent.name, kept, lost })
    if (keepsTwin) await timeline.sleep(pick([0, 40 * SECOND_MS]))
    twin.retire()
    if (keepsTwin) {
      agent.home = twin.home
      await agent.restart()
    }
    await Promise.all([spending, this.#workload.carryOn(agent)])
  }

  /** Returns the copy that stands by, once each knows of the other. */
  async #untilOneStandsBy(copies: Machine[], withinMs: number) {
    const { timeline } = this.#world
    const endMs = timeline.now() + withinMs
    for (let waitMs = SECOND_MS; ; waitMs *= 1.5) {
      const states = []
      for (const copy of copies) states.push((await insist(copy, 'meta.status')).result.copies)
      if (states.includes('standing by') && states.includes('another stands by')) {
        return copies[states.indexOf('standing by')]
      }
      if (timeline.now() > endMs) return this.#world.violate('copies', `Two copies run, and say: ${states.join(', ')}.`)
      await timeline.sleep(waitMs)
    }
  }

  /** The other agent must be truthful about its tasks while it cannot know whether this one will ever be back. */
  async #vanish(agent: Machine) {
    const { timeline, agents } = this.#world
    await this.#someCommits(agent, this.#random.pick([10, 30, 60]))
    agent.shutDown()
    timeline.note(`${agent.name} vanishes`)
    this.#world.count('absences')
    await timeline.sleep(ABSENCE_MS)
    const other = agents.find((one) => one !== agent)
    await checkPurchases(this.#world, other, this.#workload.spends)
    await agent.restart()
  }

  #save(agent: Machine, isAtOnce = false) {
    const save = () => {
      this.#world.timeline.note(`${agent.name} is saved`)
      return imageOf(this.#world, agent)
    }
    const saving = this.#someCommits(agent, isAtOnce ? 1 : this.#random.pick([1, 10, 30]), save)
    if (isAtOnce) void this.#commit(agent)
    return saving
  }

  async #commit(agent: Machine) {
    const { core } = await agent.running()
    core.store.atomically(() => {})
  }

  /** Runs `then` just after one of the agent's next commits, so that busy moments are the likeliest. */
  #someCommits<Result>(agent: Machine, most: number, then?: () => Result) {
    let left = this.#random.between(1, most)
    const { promise, resolve } = Promise.withResolvers<Result>()
    const stopWaiting = this.#world.timeline.after(20 * SECOND_MS, () => {
      left = 1
      void this.#commit(agent)
    })
    const stopListening = agent.committed.on(() => {
      if (--left > 0) return
      stopWaiting()
      stopListening()
      resolve(then?.())
    })
    return promise
  }
}
