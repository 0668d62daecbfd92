import { randomBytes } from 'node:crypto'
import * as z from 'zod'
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, within } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { Throttle } from '../../base/async/throttle.ts'
import type { Cell } from '../../base/store/store.ts'
import type { Address } from '../../base/values/address.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Messaging } from '../../networks/logos/messaging/port.ts'
import type { Core } from '../gate/core.ts'
import { beaconOf, beaconTopic } from './beacon.ts'
import type { Channel } from './channel.ts'
import { Copies } from './copies.ts'
import { Greeter } from './greeter.ts'
import { Hellos } from './hello.ts'
import { Inbound } from './inbound.ts'
import { Intake } from './intake.ts'
import { Links } from './links.ts'
import { DEVICE_BYTES, Mls } from './mls/mls.ts'
import { MlsQueue } from './mls-queue.ts'
import { Outbox } from './outbox.ts'
import { FREE_PACE, RATIONED_PACE } from './pace.ts'
import type { Parcels } from './parcels.ts'
import { fullDeviceId, type Parts } from './parts.ts'
import { RateBudget } from './rate-budget.ts'
import { onceAfterRestore, whenFoundBehind } from './restored.ts'
import { Rollbacks } from './rollback.ts'
import { SelfTest } from './self-test.ts'
import { SequenceNumbers } from './sequence-numbers.ts'
import { Session } from './session.ts'
import { MIGRATIONS } from './tables.ts'
import { Welcomer } from './welcomer.ts'

const CONNECT_RETRY_MS = 5 * SECOND_MS
const START_WAIT_MS = 5 * SECOND_MS
const STOP_WAIT_MS = 3 * SECOND_MS
/** A connection that comes and goes must not use up the rate budget with announcements. */
const RETURN_RATE = { burst: 2, intervalMs: 5 * MINUTE_MS }

interface ChannelOptions {
  /** For an agent: only one home of the address may run at a time. A person has many devices. */
  hasOneHome?: boolean
}

/** Starts and stops `messaging` with the core. Wire it before its users, so that it stops after them. */
export function createChannel(
  core: Core,
  messaging: Messaging,
  parcels: Parcels,
  options: ChannelOptions = {},
): Channel {
  const { store, background } = core
  store.migrate('channel', MIGRATIONS)
  const isNew = deviceCell(core).get() === undefined
  onceAfterRestore(store, 'channel', () => {
    Session.forgetAll(store)
    SequenceNumbers.leap(store)
  })
  const favourites = [(address: Address) => address === core.config.owner.get()]
  const parts = partsOf(core, messaging, parcels, (address) => favourites.some((favours) => favours(address)))
  const { outbox, rateBudget, self } = parts
  const hellos = new Hellos(core.identity)
  const rollbacks = new Rollbacks(parts)
  const links = new Links(parts, {
    wentBack: (session) => rollbacks.shownIn(session),
    wasReplaced: (session) => rollbacks.toldIn(session),
    needsSession(link, heard) {
      if (heard || greeter.needsHello(link)) greeter.greet(link.peer.address, heard)
    },
  })
  const greeter = new Greeter(parts, links, hellos)
  const welcomer = new Welcomer(parts, links, hellos)

  welcomer.confirmed.on(({ address }) => greeter.settle(address))
  // When two devices greet each other at once, both end up in the session that the lower one asked for.
  greeter.joined.on((peer) => fullDeviceId(self) < fullDeviceId(peer) && welcomer.withdraw(peer))
  outbox.givenUp.on(({ address, device, number }) => {
    for (const link of links.of(address)) if (device === null || device === link.peer.device) link.giveUp(number)
  })
  const flush = (address: Address, device: string | null = null, lingerMs = 0): void => {
    const targets = links.of(address).filter(({ peer }) => device === null || device === peer.device)
    for (const link of targets) link.flush(lingerMs)
    if (targets.length === 0 && outbox.hasFramesForUnmetDevice(address)) greeter.greet(address)
  }
  outbox.unblocked.on(flush)

  const copies = options.hasOneHome ? new Copies(parts, isNew) : undefined
  const returned = new Emitter<void>()
  const comeBack = (): void => {
    returned.emit()
    background.after('messaging', 0, () => announceReturn(parts, links, greeter))
  }
  whenFoundBehind(core, 'channel', () => {
    parts.numbers.leap()
    welcomer.withdrawAll()
    for (const link of links.recent()) link.session?.spend()
    comeBack()
  })

  let problem: unknown
  const connect = async (): Promise<void> => {
    try {
      await messaging.start()
    } catch (error) {
      if (!problem) core.log.error({ error: messageOf(error) }, 'messaging is not available')
      problem = error
      reconnect.set(CONNECT_RETRY_MS)
      return
    }
    problem = undefined
    rateBudget.open()
    announceStart(parts, links, greeter)
    const returns = new Throttle(core.clock, RETURN_RATE)
    afterEachOutage(parts, () => (returns.take() ? comeBack() : returned.emit()))
  }
  const reconnect = background.timer('messaging', connect)
  background.onStart(() => {
    for (const session of Session.all(store)) {
      if (session.offer) welcomer.keep(session)
      else links.find(session.peer)?.use(session)
    }
    outbox.expireIfDue()
    for (const address of outbox.addresses()) {
      flush(address)
      if (greeter.isWanted(address)) greeter.greet(address)
    }
    // A real node can take a minute to start. Frames wait for it in the outbox, and nothing else needs to.
    return within(core.clock, START_WAIT_MS, background.run('messaging', connect), 'Messaging is slow.').catch(() => {})
  })
  if (copies) {
    background.onStart(() => copies.start())
    core.checks.push(() => [copies.finding()])
    core.status.push(() => ({ copies: copies.status() }))
  }
  background.onStop(() => stop(parts, links))
  // Unused keys go by the wall clock, without the delay of `core.retention`: at worst that costs a new handshake.
  const forgetUnusedKeys = (): void => {
    links.forgetUnseen()
    welcomer.withdrawExpired()
  }
  background.every('unused sessions', HOUR_MS, forgetUnusedKeys, MINUTE_MS)
  const selfTest = new SelfTest(parts)
  core.checks.push(
    async () => [await selfTest.finding()],
    () => messaging.check(),
  )
  core.status.push(() => {
    const now = messaging.state()
    const trouble = now.state === 'connected' ? undefined : now.problem
    return { messaging: { started: problem === undefined, state: now.state, problem: trouble, peers: links.count } }
  })

  return {
    device: self.device,
    hasOneHome: copies !== undefined,
    settled: outbox.settled,
    returned,
    nextNumber: () => parts.numbers.next(),
    send(to, kind, body, { expiresAtMs, lingerMs } = {}) {
      const { address, device } = typeof to === 'string' ? { address: to, device: null } : to
      const number = outbox.add(address, device, kind, JSON.stringify(body), expiresAtMs)
      if (device !== null && !links.find({ address, device }) && links.isRevoked({ address, device })) {
        background.after('revoked device', 0, () => outbox.dropFor({ address, device }))
      } else flush(address, device, lingerMs)
      return String(number)
    },
    handle: (kind, schema, handler) => parts.inbound.handlers.add(kind, schema, handler),
    devices: (address) =>
      links
        .of(address)
        .map(({ peer, row }) => ({ ...peer, firstSeenMs: row.first_seen_at, lastSeenMs: row.last_seen_at })),
    nudge(address) {
      for (const link of links.of(address)) link.nudge()
      greeter.nudge(address)
    },
    assertStarted() {
      copies?.assertNotStandingBy()
      if (problem) throw new AgentError('unavailable', `Messaging is not available. ${messageOf(problem)}`)
    },
    assertNotStandingBy: () => copies?.assertNotStandingBy(),
    pace: parts.pace,
    revoke(device) {
      welcomer.withdraw(device)
      links.revoke({ address: device.address, device: device.device })
    },
    favour: (isFavoured) => void favourites.push(isFavoured),
    broadcast: (topic, payload) => rateBudget.broadcast(topic, payload),
    listen: (topic, listener) =>
      parts.intake.subscribe(topic, (payload) => {
        if (!background.signal.aborted) void background.run('listener', () => listener(payload))
      }),
  }
}

function deviceCell({ store }: Core): Cell<string> {
  return store.cell('channel.device', z.string())
}

function partsOf(core: Core, messaging: Messaging, parcels: Parcels, isFavoured: Parts['isFavoured']): Parts {
  const cell = deviceCell(core)
  const device = cell.get() ?? randomBytes(DEVICE_BYTES).toString('hex')
  if (cell.get() === undefined) cell.set(device)
  const numbers = new SequenceNumbers(core.store, core.clock)
  return {
    core,
    messaging,
    numbers,
    isFavoured,
    self: { address: core.identity.address, device },
    mls: new Mls(core.identity, device),
    mlsQueue: new MlsQueue(core),
    rateBudget: new RateBudget(core, messaging),
    intake: new Intake(core, messaging),
    outbox: new Outbox(core, numbers, parcels, isFavoured),
    inbound: new Inbound(core, parcels),
    pace: () => (messaging.rateLimit() ? RATIONED_PACE : FREE_PACE),
  }
}

/** A node that connects soon after its start has held what was sent meanwhile, so that is no outage. */
function afterEachOutage({ core: { clock }, messaging }: Parts, listener: () => void): void {
  let promptUntilMs = messaging.state().state === 'connected' ? -Infinity : clock.elapsedMs() + START_WAIT_MS
  messaging.connected.on(() => {
    if (clock.elapsedMs() >= promptUntilMs) listener()
    promptUntilMs = -Infinity
  })
}

/** Tells recent peers, and those who wait to meet it, that this device is back, so that they send what they hold. */
function announceStart({ core, rateBudget, pace, isFavoured }: Parts, links: Links, greeter: Greeter): void {
  const all = links.recent()
  const favoured = all.filter(({ peer }) => isFavoured(peer.address))
  const others = all.filter(({ row }) => core.clock.now() - row.last_seen_at < 30 * DAY_MS)
  for (const link of [...new Set([...favoured, ...others])].slice(0, pace().peersToldOfStart)) {
    // During this short wait a first request may be sent, which makes a message of its own needless.
    if (link.session && !link.session.spent) link.ping(pace().ackMs / 25)
    else greeter.greet(link.peer.address)
  }
  rateBudget.broadcast(beaconTopic(core.identity.address), beaconOf(core.identity, core.clock.now()))
}

/** After a time with no connection, what waits for a peer is also tried again at once. */
function announceReturn(parts: Parts, links: Links, greeter: Greeter): void {
  announceStart(parts, links, greeter)
  for (const address of parts.outbox.addresses()) {
    for (const link of links.of(address)) {
      link.nudge()
      if (link.isBlocked) link.flush()
    }
    greeter.nudge(address)
  }
}

/** A command's process ends right after its answer. Without a last acknowledgement its peer would keep resending. */
async function stop({ core, mlsQueue, rateBudget, messaging }: Parts, links: Links): Promise<void> {
  try {
    for (const link of links.recent()) link.finish()
    await mlsQueue.finish()
    await within(core.clock, STOP_WAIT_MS, rateBudget.close(), 'The last messages were not sent.')
  } finally {
    await messaging.stop()
  }
}
