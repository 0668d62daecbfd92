import { randomUUID } from 'node:crypto'
import { onTestFinished } from 'vitest'
import { createRail } from '../../src/agent/rail.ts'
import { homeFiles } from '../../src/base/store/home.ts'
import { restoredCell } from '../../src/base/store/restored.ts'
import { Store } from '../../src/base/store/store.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import { startCore } from '../../src/core/gate/core.ts'
import { addPrograms } from '../../src/features/programs/programs.ts'
import { addMoney } from '../../src/features/wallet/money.ts'
import { LocalBus } from '../../src/networks/embedded/bus.ts'
import { LOCAL_SEQUENCER_URL, LocalChain } from '../../src/networks/embedded/chain/chain.ts'
import { releaseNameSchema } from '../../src/networks/logos/wallet/releases/releases.ts'
import { newIdentity, operator, tempDir, testCore, withOwner } from './core.ts'
import { testChannel, testDelivery } from './messaging.ts'
import { VirtualClock } from './virtual-clock.ts'

export const RELEASE_NAMES = releaseNameSchema.options

/** A chain on a virtual clock, and agents on it that have only a channel, a wallet and programs. */
export function testEconomy(chainOptions = {}) {
  const clock = new VirtualClock()
  const chain = new LocalChain({ clock, ...chainOptions })
  const delivery = testDelivery({ clock })
  onTestFinished(() => chain.close())
  const newBus = () => new LocalBus(clock, { lez_core: chain.module() })

  async function start({
    home = tempDir(),
    identity = newIdentity(),
    bus = newBus(),
    restored = undefined,
    ...options
  }) {
    // An agent that is never restarted needs no disk, and the tests are much quicker without one.
    const store = options.onDisk ? undefined : new Store(':memory:', clock)
    const core = testCore({ home, identity, clock, store })
    if (restored) restoredCell(core.store).set({ id: randomUUID(), atMs: clock.now(), from: restored })
    const channel = testChannel(core, delivery)
    const rail = createRail(core, {
      bus,
      sequencer: chain.sequencer,
      sequencerUrl: LOCAL_SEQUENCER_URL,
      local: { chain },
    })
    const { payments, fund } = addMoney(core, { rail, channel })
    addPrograms(core, { spending: payments, programs: rail.programs })
    options.extend?.(core, payments)
    const owner = withOwner(core, options.owner)
    const notices = []
    core.notices.on((notice) => notices.push(notice))
    core.settings.apply(options.settings ?? {})
    await startCore(core)
    const reply = (skill, params = {}, callOptions = {}, caller = operator) =>
      core.gate.call(caller, skill, params, callOptions)
    const call = async (...args) => resultOf(await reply(...args))
    const same = { identity, owner: owner.identity, onDisk: true, extend: options.extend }
    return {
      core,
      home,
      bus,
      rail,
      payments,
      fund,
      owner,
      notices,
      reply,
      call,
      address: identity.address,
      balance: async () => (await call('wallet.balance')).balance,
      status: () => call('meta.status'),
      history: async () => (await call('wallet.history')).transactions,
      keys: () => rail.direct.ownKeys(),
      send: (to, amount, more = {}) => reply('wallet.send', { recipient: to.keys?.() ?? to, amount, ...more }),
      /** Resolves with the outcome of a spend that was held. */
      outcome: (id) =>
        core.jobs.outcome(id) ??
        new Promise((resolve) => core.jobs.finished.on((job) => job.id === id && resolve(job.reply))),
      /** Ends it as a kill would, and starts it again. The wallet module lives on only if its `bus` is passed. */
      async restart(more = {}) {
        core.store.abandon()
        await core.background.stop()
        if (more.bus !== bus) await bus.close()
        await more.meanwhile?.()
        return start({ home, ...same, ...more })
      },
      /** Returns a function that loses this agent, and starts one from the copy that is taken now. */
      backUp() {
        const copy = tempDir()
        core.store.snapshot(homeFiles(copy).database)
        return (more = {}) => this.restart({ home: copy, restored: 'backup', ...more })
      },
      fromPhrase(settings) {
        return this.restart({ home: tempDir(), restored: 'phrase', settings })
      },
    }
  }

  /** An agent whose wallet is open. Each of `notes` is minted as a note of its own. */
  async function agent({ notes = [], limits = [50, 500], ...options } = {}) {
    const settings = limits ? { per_tx_limit: limits[0], per_period_limit: limits[1], ...options.settings } : {}
    const started = await start({ ...options, settings })
    await started.payments.ready()
    for (const amount of notes) await started.call('wallet.fund', { amount })
    await started.balance()
    return started
  }

  /** The transactions that wallets submit from now on. `fate` says what becomes of each, by its number. */
  function watch(fate = (_index, _transaction) => undefined) {
    const submitted = []
    chain.fate = (transaction) => fate(submitted.push(transaction) - 1, transaction) ?? {}
    return submitted
  }

  return { clock, chain, start, agent, watch, newBus }
}
