import { randomBytes } from 'node:crypto'
import { createRail } from '../../../src/agent/rail.ts'
import { systemClock as clock } from '../../../src/base/async/clock.ts'
import { newPhrase } from '../../../src/base/identity/identity.ts'
import { resultOf } from '../../../src/base/values/reply.ts'
import { startCore } from '../../../src/core/gate/core.ts'
import { addPrograms } from '../../../src/features/programs/programs.ts'
import { addMoney } from '../../../src/features/wallet/money.ts'
import { LezWallet } from '../../../src/networks/logos/wallet/lez-wallet.ts'
import { httpTransport } from '../../../src/networks/logos/wallet/sequencer.ts'
import { newIdentity, operator, testCore } from '../../support/core.ts'
import { testChannel, testDelivery } from '../../support/messaging.ts'
import { serveSequencer } from '../../support/sequencer-node.ts'
import { startChain } from './chain.ts'
import { startHostBus } from './host.ts'
import { workFolder } from './programs.ts'

type Options = Parameters<typeof startChain>[0] & { inclusionWaitMs?: number }

/** A new real chain, with rails and wallets in the test's process. Each has a real `lez_core` in a host of its own. */
export async function realRails({ inclusionWaitMs, ...chainOptions }: Options = {}) {
  let chain = await startChain(chainOptions)
  let fate = (_index: number) => undefined
  let submitted = 0

  async function transport(body: string) {
    const { id, method } = JSON.parse(body)
    const { drop, loseReply } = (method === 'sendTransaction' && fate(submitted++)) || {}
    if (drop) return JSON.stringify({ jsonrpc: '2.0', id, result: randomBytes(32).toString('hex') })
    const reply = await httpTransport(chain.url)(body).catch(() => '')
    return loseReply ? '' : reply
  }
  const sequencerUrl = await serveSequencer({ sequencer: transport })

  async function rail(identity = newIdentity(), home = workFolder('home'), earlierBus = undefined) {
    const bus = earlierBus ?? (await startHostBus('lez_core')).bus
    const core = testCore({ home, identity, clock, network: 'logos' })
    const timings = { ...core.timings, inclusionWaitMs: inclusionWaitMs ?? core.timings.inclusionWaitMs }
    async function replace(...sameHome) {
      core.store.abandon()
      await core.background.stop()
      return (await rail(identity, ...sameHome)).rail
    }
    const made = createRail({ ...core, timings }, { bus, sequencer: transport, sequencerUrl })
    return { home, core, rail: made, restart: () => replace(home, bus), restore: () => replace() }
  }

  /** An agent that has only a channel, a wallet with a note of 100, and programs. */
  async function agent() {
    const { home, core, rail: made } = await rail()
    const { payments } = addMoney(core, { rail: made, channel: testChannel(core, testDelivery({ clock })) })
    addPrograms(core, { spending: payments, programs: made.programs })
    core.settings.apply({ per_tx_limit: 50, per_period_limit: 500 })
    await startCore(core)
    await payments.ready()
    await chain.pay(made.invoice('funds'), 100)
    await payments.queue.refresh()
    const reply = (skill, params = {}) => core.gate.call(operator, skill, params, {})
    return { home, rail: made, reply, call: async (skill, params = {}) => resultOf(await reply(skill, params)) }
  }

  async function wallet(phrase = newPhrase()) {
    const { bus } = await startHostBus('lez_core')
    const home = { dir: workFolder('wallet'), sequencerUrl: chain.url, phrase: () => phrase, onDamage: () => {} }
    return new LezWallet({ ...home, bus, sequencer: chain.sequencer, stopping: new AbortController().signal })
  }

  return {
    chain,
    transport,
    rail,
    agent,
    wallet,
    pay: (invoice, amount) => chain.pay(invoice, amount),
    wait: () => chain.blocks(1),
    maxTurns: 30,
    disturb(next) {
      fate = next
      submitted = 0
      return () => submitted
    },
    async reset() {
      await chain.stop()
      chain = await startChain(chainOptions)
    },
  }
}
