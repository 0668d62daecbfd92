import { existsSync, readdirSync, rmSync } from 'node:fs'
import { link, mkdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { type Cancel, DAY_MS, HOUR_MS } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { Throttle } from '../../../base/async/throttle.ts'
import type { Address } from '../../../base/values/address.ts'
import { messageOf } from '../../../base/values/errors.ts'
import type { Channel, Incoming } from '../../../core/channel/channel.ts'
import { Lane } from '../../../core/channel/wire.ts'
import type { Core } from '../../../core/gate/core.ts'
import { keep } from '../../vault/kept-files.ts'
import type { VaultInside } from '../../vault/vault.ts'
import {
  ANSWER_FRAME,
  type Answer,
  costOf,
  KEEPERS_FOLDER,
  type KeptObject,
  machineTag,
  macOf,
  type Rate,
  REQUEST_FRAME,
  type Request,
  readCall,
  requestSchema,
  thisMachine,
  wrapCall,
} from '../wire.ts'
import { type Client, type Held, Holdings } from './holdings.ts'

/** What is held stays this long after its time is up, for an agent that is lost cannot renew. */
const GRACE_MS = 60 * DAY_MS
/** A search for a file that no node has takes a minute, so the rest of a request is not tried after so many. */
const FAILURES_TO_GIVE_UP = 3
const SERVED_AT_ONCE_BYTES = 256 * 2 ** 20

/** On what terms a home keeps for others. */
export interface Terms {
  /** The most room that it would promise this agent now. */
  mostBytes(address: Address, holdings: Holdings): number
  rate?(): Rate
  /** Runs at each request, before it is looked at. */
  onRequest?(address: Address, holdings: Holdings): void
}

/**
 * The keeper's side. A request is on the disk until it is answered, and each object is kept as soon as it has arrived.
 * So a device that runs for seconds at a time gets further with each run.
 */
export class Holder {
  readonly holdings: Holdings
  readonly #core: Core
  readonly #channel: Channel
  readonly #vault: VaultInside
  readonly #terms: Terms
  readonly #machine = thisMachine()
  readonly #turns = new Lock()
  readonly #listening = new Map<Address, Cancel>()
  readonly #callAnswers: Throttle

  constructor(core: Core, channel: Channel, vault: VaultInside, terms: Terms) {
    this.holdings = new Holdings(core.store)
    this.#core = core
    this.#channel = channel
    this.#vault = vault
    this.#terms = terms
    this.#callAnswers = new Throttle(core.clock, { burst: 3, intervalMs: core.timings.queryAnswerGapMs })
    channel.handle(REQUEST_FRAME, requestSchema, (frame) => this.#receive(frame))
    core.background.onStart(() => {
      for (const { address, lane, pending } of this.holdings.clients()) {
        if (lane) this.#listen(address, lane)
        if (!pending) continue
        void core.background.run('keeping', () => this.#removeUncounted(address))
        this.#workFor(address)
      }
    })
    core.background.onStop(() =>
      Promise.all([...this.#listening.keys()].map((key) => this.#turns.run(() => {}, { key }))),
    )
    core.retention.keep(GRACE_MS, async (beforeMs) => {
      for (const { address, until } of this.holdings.clients()) {
        if (until < beforeMs) await this.#turns.run(() => this.#forget(address, beforeMs), { key: address })
      }
    })
  }

  #receive({ from, body }: Incoming<Request>): void {
    const { address, device } = from
    this.#terms.onRequest?.(address, this.holdings)
    const client = this.holdings.client(address)
    if (!client) {
      const expiresAtMs = this.#core.clock.now() + HOUR_MS
      this.#channel.send(from, ANSWER_FRAME, this.#answer(address, body.id), { expiresAtMs })
      return
    }
    this.holdings.begin(address, device, body)
    this.#listen(address, body.lane)
    // Otherwise the work that is under way finds it.
    if (!client.pending || this.#turns.free(address) > 0) this.#workFor(address)
  }

  #answer(address: Address, id: string): Answer {
    const client = this.holdings.client(address)
    const { bytes = 0, until = 0, used_bytes = 0, head } = client ?? {}
    const mostBytes = this.#terms.mostBytes(address, this.holdings)
    const room = {
      bytes,
      untilMs: until,
      usedBytes: used_bytes,
      mostBytes,
      rate: mostBytes > 0 ? this.#terms.rate?.() : undefined,
    }
    return { id, machine: client && machineTag(this.#machine, address), room, head: head ?? undefined }
  }

  /** An agent that has lost its home knows no address, and calls on a lane that follows from its phrase. */
  #listen(address: Address, secret: string): void {
    if (this.#listening.has(address)) return
    const lane = new Lane(Buffer.from(secret, 'hex'))
    const { device, hasOneHome } = this.#channel
    const here = { address: this.#core.identity.address, device: hasOneHome ? undefined : device }
    let lastCallMs = 0
    const stop = this.#channel.listen(lane.topic, (payload) => {
      const call = readCall(lane, payload)
      if (!call || !('calledAtMs' in call) || call.calledAtMs <= lastCallMs) return
      lastCallMs = Math.min(call.calledAtMs, this.#core.clock.now())
      if (this.#callAnswers.take(address)) this.#channel.broadcast(lane.topic, wrapCall(lane, { here }))
    })
    this.#listening.set(address, stop)
  }

  #workFor(address: Address): void {
    const { background, store } = this.#core
    const work = async (): Promise<void> => {
      await store.durable()
      for (let pending = this.#pending(address); pending; pending = this.#pending(address)) {
        const { device, request } = pending
        const results = await this.#carryOut(address, device, request)
        if (this.#pending(address)?.request.id !== request.id) continue
        this.holdings.finish(address)
        this.#channel.send({ address, device }, ANSWER_FRAME, { ...this.#answer(address, request.id), ...results })
      }
    }
    void background.run('keeping', () => this.#turns.run(work, { key: address }))
  }

  #pending(address: Address): Client['pending'] | undefined {
    return this.holdings.client(address)?.pending
  }

  async #carryOut(client: Address, device: string, request: Request): Promise<Partial<Answer>> {
    const { id, drop = [], backup, take = [], check = [], serve, list } = request
    const { signal } = this.#core.background
    for (const name of drop) await this.#drop(client, name)
    // A damaged object is dropped and taken in one request, and a restart must not drop the new one.
    if (drop.length > 0 && this.#pending(client)?.request.id === id) {
      this.holdings.begin(client, device, { ...request, drop: undefined })
    }
    if (backup !== undefined) await this.#replaceBackup(client, backup)
    let failures = 0
    for (const object of take) {
      if (failures < FAILURES_TO_GIVE_UP) failures = (await this.#take(client, object)) ? 0 : failures + 1
    }
    const proofs: Record<string, string> = {}
    const taken = (backup ? [backup.object, ...take] : take).map((object) => object.name)
    for (const name of new Set([...taken, ...check])) {
      const proof = await this.#tried(() => macOf(id, '', this.#pathOf(client, name), signal))
      if (proof && this.holdings.held(client, name)) proofs[name] = proof
    }
    const listed = list === undefined ? undefined : this.holdings.page(client, list)
    return { proofs, listed, ...(serve && (await this.#serve(client, serve))) }
  }

  /** The books change from the earlier backup to the new one in one commit, and its file goes after that. */
  async #replaceBackup(client: Address, backup: NonNullable<Request['backup']> | null): Promise<void> {
    const { head, backup: name } = this.holdings.client(client) ?? {}
    const earlier = this.holdings.held(client, name ?? '')
    if (backup) {
      const { object, replaces } = backup
      if ((head && head !== replaces) || this.holdings.held(client, object.name)) return
      if (!(await this.#fetch(client, object, earlier ? costOf(earlier.bytes) : 0))) return
      this.holdings.add(client, object)
    }
    this.holdings.setBackup(client, backup?.object.name ?? null, backup?.head ?? null)
    if (!earlier) return
    this.holdings.remove(client, earlier)
    await this.#core.store.durable()
    await this.#erase(client, earlier)
  }

  async #take(client: Address, object: KeptObject): Promise<boolean> {
    if (this.holdings.held(client, object.name) && existsSync(this.#pathOf(client, object.name))) return true
    await this.#drop(client, object.name)
    if (!(await this.#fetch(client, object))) return false
    this.holdings.add(client, object)
    return true
  }

  /** Puts an object's file in its place, if there is room. */
  async #fetch(client: Address, { name, cid, bytes: maxBytes }: KeptObject, freedBytes = 0): Promise<boolean> {
    const { transit } = this.#vault
    const { background, clock } = this.#core
    const { bytes = 0, used_bytes = 0, until = 0 } = this.holdings.client(client) ?? {}
    if (until < clock.now() || used_bytes - freedBytes + costOf(maxBytes) > bytes) return false
    const isFetched = await this.#tried(async () => {
      await mkdir(this.#pathOf(client, ''), { recursive: true, mode: 0o700 })
      // A copy that is on the node already belongs to someone who shares it.
      const wasThere = await transit.storage.has(cid)
      await transit
        .fetch(cid, { signal: background.signal, maxBytes }, (fetched) => keep(fetched, this.#pathOf(client, name)))
        .finally(() => (wasThere ? undefined : transit.drop(cid)))
      return true
    })
    return isFetched ?? false
  }

  /** A kill in the middle of a request can leave a file that the books do not count. */
  #removeUncounted(client: Address): void {
    const folder = this.#pathOf(client, '')
    for (const name of existsSync(folder) ? readdirSync(folder) : []) {
      if (!this.holdings.held(client, name)) rmSync(join(folder, name))
    }
  }

  async #serve(client: Address, names: string[]): Promise<Pick<Answer, 'served' | 'lacks'>> {
    const { transit } = this.#vault
    const served: KeptObject[] = []
    const lacks: string[] = []
    let servedBytes = 0
    for (const name of names) {
      const held = this.holdings.held(client, name)
      if (!held || !existsSync(this.#pathOf(client, name))) lacks.push(name)
      else if (servedBytes < SERVED_AT_ONCE_BYTES) {
        const cid = await this.#tried(() =>
          transit.inFolder(async (folder) => {
            await link(this.#pathOf(client, name), join(folder, name))
            return transit.storage.upload(join(folder, name), { signal: this.#core.background.signal })
          }),
        )
        if (!cid) continue
        this.holdings.noteServed(held, cid)
        served.push({ name, cid, address: held.address, tag: held.tag, bytes: held.bytes })
        servedBytes += held.bytes
      }
    }
    return { served, lacks }
  }

  async #drop(client: Address, name: string): Promise<void> {
    const held = this.holdings.held(client, name)
    if (!held) return
    await this.#erase(client, held)
    this.holdings.remove(client, held)
  }

  async #erase(client: Address, { name, served_as }: Held): Promise<void> {
    await rm(this.#pathOf(client, name), { force: true })
    if (served_as) await this.#takeOffNode(served_as)
  }

  async #forget(client: Address, beforeMs: number): Promise<void> {
    if ((this.holdings.client(client)?.until ?? beforeMs) >= beforeMs) return
    await rm(this.#pathOf(client, ''), { recursive: true, force: true })
    for (const cid of this.holdings.onNode(client)) await this.#takeOffNode(cid)
    this.#listening.get(client)?.()
    this.#listening.delete(client)
    this.holdings.forget(client)
  }

  /** A client can hand over any public file, one of this home's own included. */
  async #takeOffNode(cid: string): Promise<void> {
    if (this.#vault.catalogue.at(cid).length === 0) await this.#vault.transit.drop(cid)
  }

  /** One object's failure does not end a request: the answer shows it by what it leaves out. */
  async #tried<T>(work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work()
    } catch (error) {
      this.#core.background.signal.throwIfAborted()
      this.#core.log.debug({ error: messageOf(error) }, 'an object that is kept for another agent failed')
      return undefined
    }
  }

  #pathOf(client: Address, name: string): string {
    return join(this.#core.home, KEEPERS_FOLDER, client, name)
  }
}
