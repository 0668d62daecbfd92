import { join } from 'node:path'
import { Emitter } from '../../src/base/async/emitter.ts'
import { SPENT } from '../../src/features/tasks/selling/sale-recovery.ts'
import { LocalNetwork } from '../../src/networks/embedded/network.ts'
import { ActorWitness } from './actors.ts'
import { doubtedRefundIn } from './coalesced.ts'
import { Faults } from './faults.ts'
import { forgetLies } from './lies.ts'
import { Losses } from './losses.ts'
import { Machine } from './machine.ts'
import type { RailStage } from './other-rails.ts'
import { usePlatform } from './platform.ts'
import { Random } from './random.ts'
import { TILL, till } from './till.ts'
import { Timeline } from './timeline.ts'
import { addTrades, type Run } from './trades.ts'
import { ChainWitness, WireWitness } from './witnesses.ts'

const PUBLIC_RATE = { messages: 100, periodMs: 600_000 }

/** An owner and two agents that buy from each other, on one embedded network. Only one exists at a time. */
export class World {
  readonly dir: string
  readonly networkDir: string
  readonly timeline: Timeline
  readonly local: LocalNetwork
  readonly faults: Faults
  /** Whether it is on LEZ v0.4. */
  readonly hasActors: boolean
  chain: ChainWitness | ActorWitness | RailStage
  /** Set for a run on another rail than that of LEZ, in which it is also the `chain`. */
  rail: RailStage | undefined
  readonly wire = new WireWitness(this)
  readonly owner: Machine
  readonly agents: Machine[]
  readonly machines: Machine[]
  /** Each agent's keys and accounts, by its name. */
  readonly profiles
  /** Each run of a hired skill. */
  readonly runs: Run[] = []
  /** An agent has taken on a schedule or a paid task, which it will carry out with nobody there. */
  readonly tookOnWork = new Emitter<Machine>()
  /** The tasks of which a restored seller has asked its owner, because it found their payment spent. */
  readonly spentTasks = new Set<string>()
  /** Those of which it has asked because it may have refunded them together with others. */
  readonly doubtedRefunds = new Set<string>()
  readonly losses = new Losses()
  /** The folders of homes that are gone. What is left of their processes never gets an answer from the disk. */
  readonly formerHomes: string[] = []
  /** A second running copy of one of the agents. */
  twin: Machine | undefined
  readonly figures: Record<string, number> = {}
  readonly violations: { invariant: string; detail: string }[] = []

  constructor(name: string, dir: string, { release, startMs = 0, profiles = {}, rationed = false }) {
    this.dir = dir
    this.hasActors = release === '0.6'
    this.networkDir = join(dir, 'network')
    this.profiles = { ...profiles }
    this.timeline = new Timeline(startMs)
    this.faults = new Faults(this, new Random(`${name}/faults`))
    const entropy = new Random(`${name}/entropy`)
    usePlatform({
      timeline: this.timeline,
      entropy,
      onDisk: (...args) => this.#onDisk(...args),
      encrypted: (encryption) => this.wire.encrypted(encryption),
    })
    forgetLies()
    this.local = new LocalNetwork({
      dir: this.networkDir,
      clock: this.timeline,
      delivery: { dir: undefined, seed: entropy.word(), rateLimit: rationed ? PUBLIC_RATE : undefined },
      chain: { release, programs: { [TILL]: till((...payment) => this.chain.paidByProgram(...payment)) } },
    })
    // Opened now, so that its database is among those that are frozen.
    this.local.storage.content.space()
    this.chain = this.hasActors ? new ActorWitness(this) : new ChainWitness(this)
    this.machines = ['owner', 'alice', 'bob'].map((name) => new Machine(this, name))
    ;[this.owner, ...this.agents] = this.machines
  }

  addAgent(name: string): Machine {
    const agent = new Machine(this, name)
    this.agents.push(agent)
    this.machines.push(agent)
    return agent
  }

  addTwin({ name }: Machine): Machine {
    this.twin = new Machine(this, name, `${name}-twin`)
    return this.twin
  }

  equip(machine: Machine, core) {
    if (machine === this.owner) return
    this.rail?.equip(machine, core)
    if (this.hasActors) core.settings.apply({ public_payments: true })
    core.approvals.held.on(({ reason, terms }) => reason === SPENT && this.spentTasks.add(terms.task_id))
    core.approvals.held.on(({ terms }) => {
      const taskId = doubtedRefundIn(terms)
      if (taskId) this.doubtedRefunds.add(taskId)
    })
    addTrades(core, machine.name, (run) => {
      this.runs.push(run)
      this.tookOnWork.emit(machine)
    })
  }

  count(figure: string, by = 1) {
    this.figures[figure] = (this.figures[figure] ?? 0) + by
  }

  violate(invariant: string, detail: string) {
    this.timeline.note(`VIOLATION of ${invariant}: ${detail}`)
    this.violations.push({ invariant, detail })
  }

  close() {
    for (const machine of this.machines) machine.process?.end()
    this.twin?.retire()
  }

  #onDisk(name: string, paths: unknown[], operation: () => void) {
    const isIn = (dir: string) => paths.some((path) => typeof path === 'string' && `${path}/`.startsWith(`${dir}/`))
    const machine = [...this.machines, this.twin].find((one) => one && isIn(one.home))
    if (!machine && this.formerHomes.some(isIn)) return
    const process = machine?.process
    const writes = !['stat', 'read', 'readFile', 'readdir', 'realpath', 'mkdir', 'close'].includes(name)
    this.timeline.soon(() => {
      if (!machine || (writes ? process?.passes('at a file operation') : process?.alive)) operation()
    })
  }
}
