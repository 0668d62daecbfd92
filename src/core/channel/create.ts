import { randomBytes } from 'node:crypto'
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, within } from '../../base/async/clock.ts'
import type { Address } from '../../base/values/address.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Messaging } from '../../networks/logos/messaging/port.ts'
import type { Core } from '../gate/core.ts'
import { Airtime } from './airtime.ts'
import { beaconOf, beaconTopic } from './beacon.ts'
import type { Channel } from './channel.ts'
import { Greeter } from './greeter.ts'
import { Hellos } from './hello.ts'
import { Host } from './host.ts'
import { Inbound } from './inbound.ts'
import { Links } from './links.ts'
import { DEVICE_BYTES, Mls } from './mls/mls.ts'
import { Numbers } from './numbers.ts'
import { Outbox } from './outbox.ts'
import { FREE_PACE, RATIONED_PACE } from './pace.ts'
import type { Parcels } from './parcels.ts'
import { keyOf, type Parts } from './parts.ts'
import { Pump } from './pump.ts'
import { onceAfterRestore } from './restored.ts'
import { Session } from './session.ts'
import { MIGRATIONS } from './tables.ts'

const CONNECT_RETRY_MS = 5 * SECOND_MS
const START_WAIT_MS = 5 * SECOND_MS
const STOP_WAIT_MS = 3 * SECOND_MS
/** How many recent peers are told that this device is back. */
const WAKE_COUNT = { free: 256, rationed: 8 }

/** Starts and stops `messaging` with the core. Wire it before its users, so that it stops after them. */
export function createChannel(core: Core, messaging: Messaging, parcels: Parcels): Channel {
  const { store, background } = core
  store.migrate('channel', MIGRATIONS)
  onceAfterRestore(store, 'channel', () => {
    Session.forgetAll(store)
    Numbers.leap(store)
  })
  const favourites = [(address: Address) => address === core.config.owner.get()]
  const parts = partsOf(core, messaging, parcels, (address) => favourites.some((favours) => favours(address)))
  const { outbox, airtime, self } = parts
  const hellos = new Hellos(core.identity)
  const links = new Links(parts, (link, heard) => {
    if (heard || greeter.needsHello(link)) greeter.greet(link.peer.address, heard)
  })
  const greeter = new Greeter(parts, links, hellos)
  const host = new Host(parts, links, hellos)

  host.confirmed.on(({ address }) => greeter.settle(address))
  // When two devices greet each other at once, both end up in the session that the lower one asked for.
  greeter.joined.on((peer) => keyOf(self) < keyOf(peer) && host.withdraw(peer))
  outbox.givenUp.on(({ address, device, number }) => {
    for (const link of links.of(address)) if (device === null || device === link.peer.device) link.giveUp(number)
  })
  const flush = (address: Address, device: string | null = null, lingerMs = 0): void => {
    const targets = links.of(address).filter(({ peer }) => device === null || device === peer.device)
    for (const link of targets) link.flush(lingerMs)
    if (targets.length === 0 && outbox.hasStrays(address)) greeter.greet(address)
  }
  outbox.unblocked.on(flush)

  let problem: unknown
  const connect = async (): Promise<void> => {
    try {
      await messaging.start()
    } catch (error) {
      if (!problem) core.log.error({ error: messageOf(error) }, 'messaging is not available')
      problem = error
      background.after('messaging', CONNECT_RETRY_MS, connect)
      return
    }
    problem = undefined
    airtime.open()
    wake(parts, links, greeter)
  }
  background.onStart(() => {
    for (const session of Session.all(store)) {
      if (session.offer) host.keep(session)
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
  background.onStop(() => stop(parts, links))
  const forget = (): void => {
    links.forgetUnseen()
    host.withdrawOld()
  }
  background.every('channel retention', HOUR_MS, forget, MINUTE_MS)
  core.checks.push(() => messaging.check?.() ?? [])
  core.status.push(() => ({ messaging: { started: problem === undefined, peers: links.count } }))

  return {
    device: self.device,
    settled: outbox.settled,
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
      if (problem) throw new AgentError('unavailable', `Messaging is not available. ${messageOf(problem)}`)
    },
    isRationed: () => airtime.limit !== undefined,
    revoke(device) {
      host.withdraw(device)
      links.revoke({ address: device.address, device: device.device })
    },
    favour: (isFavoured) => void favourites.push(isFavoured),
    broadcast: (topic, payload) => airtime.broadcast(topic, payload),
    listen: (topic, listener) =>
      messaging.subscribe(topic, (payload) => {
        if (!background.signal.aborted) void background.run('listener', () => listener(payload))
      }),
  }
}

function partsOf(core: Core, messaging: Messaging, parcels: Parcels, isFavoured: Parts['isFavoured']): Parts {
  const cell = core.store.cell<string>('channel.device')
  const device = cell.get() ?? randomBytes(DEVICE_BYTES).toString('hex')
  if (cell.get() === undefined) cell.set(device)
  const numbers = new Numbers(core.store, core.clock)
  return {
    ...{ core, messaging, numbers, isFavoured },
    self: { address: core.identity.address, device },
    mls: new Mls(core.identity, device),
    pump: new Pump(core),
    airtime: new Airtime(core, messaging),
    outbox: new Outbox(core, numbers, parcels, isFavoured),
    inbound: new Inbound(core, parcels),
    pace: () => (messaging.rateLimit() ? RATIONED_PACE : FREE_PACE),
  }
}

/** Tells recent peers, and those who wait to meet it, that this device is back, so that they send what they hold. */
function wake({ core, airtime, pace, isFavoured }: Parts, links: Links, greeter: Greeter): void {
  const all = links.recent()
  const favoured = all.filter(({ peer }) => isFavoured(peer.address))
  const others = all.filter(({ row }) => core.clock.now() - row.last_seen_at < 30 * DAY_MS)
  for (const link of [...new Set([...favoured, ...others])].slice(0, WAKE_COUNT[airtime.limit ? 'rationed' : 'free'])) {
    // The short wait lets a first request carry the news.
    if (link.session) link.ping(pace().ackMs / 25)
    else greeter.greet(link.peer.address)
  }
  airtime.broadcast(beaconTopic(core.identity.address), beaconOf(core.identity, core.clock.now()))
}

/** A command's process ends right after its answer. Without a last acknowledgement its peer would keep resending. */
async function stop({ core, pump, airtime, messaging }: Parts, links: Links): Promise<void> {
  try {
    for (const link of links.recent()) link.finish()
    await pump.finish()
    await within(core.clock, STOP_WAIT_MS, airtime.close(), 'The last messages were not sent.')
  } finally {
    await messaging.stop()
  }
}
