import '@a2a-js/sdk'
import { cpSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as realSleep } from 'node:timers/promises'
import { expect, onTestFinished } from 'vitest'
import * as z from 'zod'
import { openHome } from '../../src/agent/home.ts'
import { connectNetwork } from '../../src/agent/network.ts'
import { createRail } from '../../src/agent/rail.ts'
import { abortable } from '../../src/base/async/clock.ts'
import { homeFiles } from '../../src/base/store/home.ts'
import { Restorations } from '../../src/base/store/restored.ts'
import { Store } from '../../src/base/store/store.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import { createChannel } from '../../src/core/channel/create.ts'
import { startCore, stopCore } from '../../src/core/gate/core.ts'
import { PAYMENT_URI, REQUEST_FRAME, RESPONSE_FRAME, requestFrame } from '../../src/features/tasks/protocol/wire.ts'
import { createParcels } from '../../src/features/vault/parcels.ts'
import { addMoney } from '../../src/features/wallet/money.ts'
import { testNetwork } from './agents.ts'
import { operator, tempDir } from './core.ts'
import { VirtualClock } from './virtual-clock.ts'

/** Skills to hire in tests. `runs` counts how often each was started. */
export function addTestSkills(core, runs = {}) {
  const add = (name, run, more = {}) =>
    core.skills.add({
      name,
      description: `The test skill ${name}.`,
      effect: 'read',
      input: z.looseObject({ text: z.string().optional() }),
      run(params, context) {
        runs[name] = (runs[name] ?? 0) + 1
        return run(params, context)
      },
      ...more,
    })
  const never = (_, { signal }) => abortable(new Promise(() => {}), signal)
  add('hang', never)
  add('hang-writing', never, { effect: 'write' })
  add('fail', () => {
    throw new Error('a secret path')
  })
  add('nap', ({ ms }, { signal }) =>
    abortable(new Promise((done) => core.clock.after(ms, () => done('rested'))), signal),
  )
  add('greet', async (_, { ask }) => `Hello, ${await ask('Your name?')} ${await ask('Your surname?')}`)
  const meter = ({ used }, { charge }) => void (used !== undefined && charge(BigInt(used)))
  add('priced', meter, {
    price: ({ price, priceMs }) =>
      priceMs ? new Promise((done) => core.clock.after(priceMs, () => done(BigInt(price)))) : BigInt(price),
  })
  add('large', ({ bytes }) => 'x'.repeat(bytes))
  add('strict', ({ n }) => n, { input: z.strictObject({ n: z.number() }) })
  add('measure', ({ files }) => files.map(({ raw }) => Buffer.from(raw, 'base64').length), {
    input: z.strictObject({ files: z.array(z.looseObject({ raw: z.string() })) }),
  })
  add('count', async ({ to, everyMs, each }, { emit, charge, signal }) => {
    for (let n = 1; n <= to; n++) {
      if (each) charge(BigInt(n * each))
      emit(n)
      if (everyMs) await abortable(new Promise((done) => core.clock.after(everyMs, done)), signal)
    }
    return 'counted'
  })
}

/** Whole agents on an embedded network whose time passes only while the test waits for something. */
export function testMarket(networkOptions = {}) {
  const clock = new VirtualClock({ stepMs: 50, realMsPerStep: 1 })
  const { untilTrue: until, until: run } = clock
  const network = testNetwork({ clock, ...networkOptions })

  function adopt(agent, notices, runs) {
    // Stopping waits on timers, which only `run` moves.
    onTestFinished(() => run(agent.stop()))
    agent.core.notices.on((notice) => notices.push(notice))
    return {
      ...agent,
      notices,
      runs,
      /** Starts a call without letting time pass. */
      begin: agent.call,
      call: (...args) => run(agent.call(...args)),
      reply: (...args) => run(agent.reply(...args)),
      balance: async () => Number((await run(agent.call('wallet.balance'))).balance),
      status: (task_id) => agent.call('agent.task_status', { task_id }),
      crash: () => run(agent.crash()),
      stop: () => run(agent.stop()),
      /** Returns a function that stops the agent, and starts it again as it is now. */
      backUp() {
        const saved = join(tempDir(), 'saved')
        agent.core.store.snapshot(saved)
        return async () => {
          await run(agent.stop())
          const { database } = homeFiles(agent.home)
          cpSync(saved, database)
          const store = new Store(database, clock)
          new Restorations(store, clock).note('backup')
          store.close()
          return adopt(await run(agent.restart()), notices, runs)
        }
      },
      /** Stops the agent, and starts one with its keys in an empty home. */
      async restoreFromPhrase(settings) {
        await run(agent.stop())
        const phrase = readFileSync(homeFiles(agent.home).phrase, 'utf8').trim()
        const restored = await run(network.agent({ phrase, settings, extend: (core) => addTestSkills(core, runs) }))
        return adopt(restored, notices, runs)
      },
      restart: async (stepMs?) => adopt(await run(agent.restart(), stepMs), notices, runs),
    }
  }

  async function agent(settings = {}, fund?) {
    const runs = {}
    const started = await run(network.agent({ settings, fund, extend: (core) => addTestSkills(core, runs) }))
    return adopt(started, [], runs)
  }

  /** A peer with a channel and a wallet but none of our A2A code, to speak the binding by hand. */
  async function outsider(wire = (_parts) => {}) {
    const { core, record } = await openHome({ home: tempDir(), role: 'agent', clock, log: silentLog })
    onTestFinished(() => run(stopCore(core)))
    const ports = await connectNetwork(core, record.connection, { local: network.local })
    const channel = createChannel(core, ports.messaging, createParcels(core, ports.storage))
    const { payments, fund } = addMoney(core, { rail: createRail(core, ports), channel })
    const answers = []
    channel.handle(RESPONSE_FRAME, z.any(), ({ body }) => answers.push(body))
    wire({ core, channel, payments })
    await run(startCore(core).then(() => fund(100n)))
    let lastId = 0
    /** Returns a function that gives the answers so far. */
    const send = (peer, method, params, change = {}) => {
      const id = ++lastId
      channel.send(peer.address, REQUEST_FRAME, { ...requestFrame(method, params, id, PAYMENT_URI), ...change })
      return () => answers.filter((answer) => answer.id === id)
    }
    async function request(...args) {
      const heard = send(...args)
      await until(() => heard().length > 0)
      return heard()[0]
    }
    const begin = async (skill, params = {}) => resultOf(await core.gate.call(operator, skill, params))
    return { core, address: core.identity.address, channel, payments, send, request, begin }
  }

  return {
    clock,
    local: network.local,
    until,
    run,
    /** Lets time pass, in steps that grow, so that what is urgent is not held up by them. */
    async pass(ms) {
      const startMs = clock.elapsedMs()
      while (clock.elapsedMs() - startMs < ms) {
        await clock.advance(Math.min(ms / 10, 100 + (clock.elapsedMs() - startMs) / 4))
        await realSleep(1)
      }
    },
    agent,
    outsider,
    seller: (offers, settings = {}) => agent({ offers, ...settings }),
    buyer: (settings = {}, fund = '100') => agent({ per_tx_limit: 50, per_period_limit: 10_000, ...settings }, fund),
    /** Waits for these balances, and checks that they then stay. */
    async balances(...expected) {
      const read = () =>
        Promise.all(expected.map(([who]) => who.begin('wallet.balance').then(({ balance }) => Number(balance))))
      const wanted = expected.map(([, amount]) => amount)
      const deadline = clock.elapsedMs() + 300_000
      await until(async () => clock.elapsedMs() > deadline || String(await run(read())) === String(wanted), 500)
      await clock.advance(5000)
      expect(await run(read())).toEqual(wanted)
    },
  }
}
