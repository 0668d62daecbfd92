import { join } from 'node:path'
import { LocalNetwork } from '../../src/networks/embedded/network.ts'
import { Faults } from './faults.ts'
import { Machine } from './machine.ts'
import { usePlatform } from './platform.ts'
import { Random } from './random.ts'
import { Timeline } from './timeline.ts'
import { addTrades } from './trades.ts'
import { ChainWitness, WireWitness } from './witnesses.ts'

const PUBLIC_RATE = { messages: 100, periodMs: 600_000 }

/** An owner and two agents that buy from each other, on one embedded network. Only one exists at a time. */
export class World {
  readonly dir: string
  readonly networkDir: string
  readonly timeline: Timeline
  readonly local: LocalNetwork
  readonly faults: Faults
  readonly chain: ChainWitness
  readonly wire = new WireWitness(this)
  readonly owner: Machine
  readonly agents: Machine[]
  readonly machines: Machine[]
  /** Each agent's keys and accounts, by its name. */
  readonly profiles
  /** The skill of each run of a hired skill. */
  readonly runs: string[] = []
  readonly figures: Record<string, number> = {}
  readonly violations: { invariant: string; detail: string }[] = []

  constructor(name: string, dir: string, { release, startMs = 0, profiles = {}, rationed = false }) {
    this.dir = dir
    this.networkDir = join(dir, 'network')
    this.profiles = profiles
    this.timeline = new Timeline(startMs)
    this.faults = new Faults(this, new Random(`${name}/faults`))
    const entropy = new Random(`${name}/entropy`)
    usePlatform({
      timeline: this.timeline,
      entropy,
      onDisk: (...args) => this.#onDisk(...args),
      encrypted: (encryption) => this.wire.encrypted(encryption),
    })
    this.local = new LocalNetwork({
      dir: this.networkDir,
      clock: this.timeline,
      delivery: { dir: undefined, seed: entropy.word(), rateLimit: rationed ? PUBLIC_RATE : undefined },
      chain: { release },
    })
    // Opened now, so that its database is among those that are frozen.
    this.local.storage.content.space()
    this.chain = new ChainWitness(this)
    this.machines = ['owner', 'alice', 'bob'].map((name) => new Machine(this, name))
    ;[this.owner, ...this.agents] = this.machines
  }

  equip(machine: Machine, core) {
    if (machine !== this.owner) addTrades(core, machine.name, (skill) => this.runs.push(skill))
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
  }

  #onDisk(name: string, paths: unknown[], operation: () => void) {
    const isIn = ({ home }) => paths.some((path) => typeof path === 'string' && path.startsWith(home))
    const machine = this.machines.find(isIn)
    const process = machine?.process
    const writes = !['stat', 'read', 'readFile', 'readdir', 'realpath', 'mkdir', 'close'].includes(name)
    this.timeline.soon(() => {
      if (!machine || (writes ? process?.passes('at a file operation') : process?.alive)) operation()
    })
  }
}
