import { join } from 'node:path'
import { startAgent } from '../../src/agent/agent.ts'
import { openHome } from '../../src/agent/home.ts'
import { startOwner } from '../../src/agent/owner.ts'
import { Emitter } from '../../src/base/async/emitter.ts'
import { AgentError } from '../../src/base/values/errors.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { type Reply, replyOf } from '../../src/base/values/reply.ts'
import { stopCore } from '../../src/core/gate/core.ts'
import { LocalBus } from '../../src/networks/embedded/bus.ts'
import { typingAt } from '../support/typing.ts'
import { translate, translateBack } from './translation.ts'
import type { World } from './world.ts'

/** What the leftovers of a killed process meet when they touch its database. */
export const KILLED = new AgentError('not_running', 'The process was killed.')

const OPERATOR = { kind: 'operator', door: 'library' } as const
const never = () => new Promise<never>(() => {})

/** A home, a wall clock, and the processes that run there one after another. */
export class Machine {
  /** Whose home it has. */
  readonly name: string
  /** Its name on the network, which differs for a second copy of an agent. */
  readonly node: string
  home: string
  /** What its starts are given until one has worked. */
  firstStart = {}
  address: string
  /** How far its wall clock is from true time. */
  skewMs = 0
  process: Process | undefined
  /** The wallet module has a process of its own, and may outlive the agent in the middle of a proof. */
  wallet
  /** Emitted just after each commit, while no other is open. */
  readonly committed = new Emitter<void>()
  readonly #world: World
  #cancelStart = () => {}
  #isRetired = false
  /** Resolves at the next start. */
  #up = Promise.withResolvers<void>()

  constructor(world: World, name: string, node = name) {
    this.#world = world
    this.name = name
    this.node = node
    this.home = join(world.dir, name)
  }

  async start() {
    const { timeline, local } = this.#world
    timeline.note(`${this.node} starts`)
    this.wallet ??= local.chain.module()
    const started = new Process(this.#world, this)
    this.process = started
    try {
      await started.open(this.firstStart)
    } catch (error) {
      if (started.alive) this.#world.violate('health', `${this.node} did not start: ${error.stack}`)
    }
    if (!started.ready) return
    this.firstStart = {}
    this.#up.resolve()
    this.#up = Promise.withResolvers()
  }

  /** Resolves once it runs, however many starts are killed first. */
  async restart() {
    void this.start()
    await this.running()
  }

  kill(place: string, { downMs, walletDies }) {
    const { timeline } = this.#world
    timeline.note(`${this.node} is killed ${place}${walletDies ? ', with its wallet' : ''}`)
    this.process.end()
    this.process = undefined
    if (walletDies) this.endWallet()
    this.#cancelStart = timeline.after(downMs, () => this.start())
  }

  /** Ends all its processes at once, and starts none. */
  shutDown() {
    this.#cancelStart()
    this.process?.end()
    this.process = undefined
    if (this.wallet) this.endWallet()
  }

  /** It never runs again, and calls to it get no reply. */
  retire() {
    this.shutDown()
    this.#isRetired = true
    this.#up.resolve()
  }

  endWallet() {
    this.wallet.close()
    this.wallet = undefined
  }

  async running() {
    while (!this.process?.ready && !this.#isRetired) await this.#up.promise
    return this.process
  }

  /** An operator's call. There is no reply if the process is killed first. */
  call(skill: string, params = {}, key?: string, signal?: AbortSignal) {
    return this.#answer(skill, params, ({ core }, call) => core.gate.call(OPERATOR, ...call, { key, signal }))
  }

  /** The same as a command, which passes the guards of the control socket. */
  type(skill: string, params = {}, signal?: AbortSignal) {
    return this.#answer(skill, params, (running, call) => replyOf(() => running.type(...call, { signal })))
  }

  async #answer(skill: string, params, run: (running: Process, call) => Promise<Reply>): Promise<Reply | undefined> {
    const { timeline, rail } = this.#world
    const running = await this.running()
    if (!running) return undefined
    timeline.note(`${this.node} is asked for ${skill} ${JSON.stringify(params).slice(0, 300)}`)
    const call = rail ? translate(this.#world, skill, params) : [skill, params]
    const answer = await Promise.race([run(running, call), running.ended.promise])
    const reply = running.alive ? answer : undefined
    timeline.note(`${this.node} answers ${skill} with ${JSON.stringify(reply)?.slice(0, 400)}`)
    if (reply?.code === 'internal') this.#world.violate('health', `${skill} on ${this.node}: ${reply.error}`)
    return reply
  }

  /** The result of a call that must work. */
  async ask(skill: string, params = {}) {
    const reply = await this.call(skill, params)
    if (!reply?.ok) throw new Error(`${skill} failed on ${this.node}: ${reply?.error}`)
    return this.#world.rail ? translateBack(this.#world, this, skill, reply.result) : reply.result
  }
}

/** One run of the real core. Once it has ended, its timers never fire and its calls never leave or return. */
class Process {
  alive = true
  ready = false
  core
  readonly ended = Promise.withResolvers<undefined>()
  readonly #world: World
  readonly #machine: Machine
  readonly #bus: LocalBus
  readonly #clock
  readonly #modules
  #typing

  constructor(world: World, machine: Machine) {
    const { timeline, local } = world
    const startMs = timeline.elapsedMs()
    const after = (delayMs, action) => timeline.after(delayMs, () => this.alive && action())
    this.#world = world
    this.#machine = machine
    this.#clock = {
      now: () => timeline.now() + machine.skewMs,
      elapsedMs: () => timeline.elapsedMs() - startMs,
      after,
      soon: (action) => void after(0, action),
    }
    this.#modules = { delivery_module: local.delivery.module(machine.node), storage_module: local.storage.module() }
    this.#bus = new LocalBus(this.#clock)
    this.#bus.intercept = (call, proceed) => this.#callOut(call, proceed)
    for (const [name, module] of Object.entries({ ...this.#modules, lez_core: machine.wallet }))
      this.#load(name, module)
  }

  async open(setup) {
    const { name, node, home } = this.#machine
    const { timeline, local } = this.#world
    const report = (fields, message) => `${node} logs ${message} ${JSON.stringify(fields)}`
    const log = {
      ...silentLog,
      warn: (...line) => this.alive && timeline.note(report(...line)),
      error: (fields, message) => {
        const isTrue = this.#world.twin?.name === name && message.startsWith('another copy')
        if (this.alive && !isTrue) this.#world.violate('health', report(fields, message))
      },
    }
    const sequencer = (body) => {
      const method = body.includes('"sendTransaction"') ? 'transfer_signed' : 'read'
      return this.#callOut({ module: 'sequencer', method }, () => local.chain.sequencer(body))
    }
    const network = { join: () => this.#bus, chain: { sequencer, mint: local.chain.mint } }
    const options = { home, clock: this.#clock, log, local: network, connection: { localDir: 'unused' } }
    if (name === 'owner') {
      const opened = await openHome({ ...options, role: 'owner' })
      this.#attach(opened.core)
      await startOwner(opened, options)
    } else {
      const evm = this.#world.rail?.optionsFor?.((...call) => this.#callOut(...call))
      await startAgent({ ...options, ...evm, ...setup, extend: (core) => this.#attach(core) })
    }
    this.ready = this.alive
  }

  type(...call) {
    this.#typing ??= typingAt(this.core)
    return this.#typing(...call)
  }

  stop() {
    return stopCore(this.core)
  }

  end() {
    this.alive = false
    this.core?.store.abandon(KILLED)
    for (const module of Object.values(this.#modules)) void module.close()
    this.ended.resolve(undefined)
  }

  /** Calls under way fail, and the new module has no wallet open. */
  async reloadWallet() {
    void this.#bus.unload('lez_core')
    this.#machine.endWallet()
    this.#machine.wallet = this.#world.local.chain.module()
    this.#load('lez_core', this.#machine.wallet)
  }

  /** A place where the process may be killed. Returns whether it lives on. */
  passes(place: string) {
    if (this.alive) this.#world.faults.maybeKill(this.#machine, place)
    return this.alive
  }

  #attach(core) {
    const machine = this.#machine
    this.core = core
    machine.address = core.identity.address
    this.#world.equip(machine, core)
    core.store.committing.on(() => {
      if (!this.passes('before a commit')) return
      this.#world.timeline.note(`${machine.node} commits`)
      // This runs ahead of all that waits for the commit.
      queueMicrotask(() => this.passes('after a commit') && machine.committed.emit())
    })
  }

  #load(name, { methods, events }) {
    const heard = new Emitter()
    events.on((event) => this.alive && heard.emit(event))
    this.#bus.load(name, { methods, events: heard, close() {} })
  }

  async #callOut(call, proceed) {
    const { faults, wire } = this.#world
    const isSend = call.module === 'delivery_module' && call.method === 'send'
    const kind = isSend ? 'a message' : call.method.startsWith('transfer_') ? 'a transfer' : 'another call'
    if (!this.passes(`before ${kind}`)) return never()
    if (isSend) wire.published(this.#machine.node, ...call.args)
    const answer = proceed()
    answer.catch(() => {})
    if (!this.passes(`during ${kind}`)) return never()
    const [outcome] = await Promise.allSettled([faults.disturb(call.module, kind, answer)])
    if (!this.passes(`after ${kind}`)) return never()
    if (outcome.status === 'rejected') throw outcome.reason
    return outcome.value
  }
}
