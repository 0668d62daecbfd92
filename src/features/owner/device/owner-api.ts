import { resolve } from 'node:path'
import type * as z from 'zod'
import type { Address } from '../../../base/values/address.ts'
import { type Json, type JsonObject, withBigintsAsText } from '../../../base/values/json.ts'
import { type Reply, replyOf, resultOf } from '../../../base/values/reply.ts'
import type { Approval } from '../../../core/gate/approval-terms.ts'
import type { CallOptions } from '../../../core/gate/skill.ts'
import type { MessagePage } from '../../messaging/results.ts'
import type { ownerDeviceOutput, SigningResult } from '../results.ts'
import type { KnownAgent } from './agents.ts'
import type { Fleet } from './fleet.ts'
import type { AgentNotice } from './notice-log.ts'

/** Runs one of the `device.*` skills, here or in the process that holds the home. Never rejects. */
export type DeviceCall = (
  skill: string,
  params: JsonObject,
  options: Pick<CallOptions, 'signal' | 'onProgress' | 'onChunk'>,
) => Promise<Reply>

export type RequestOptions = Pick<CallOptions, 'signal' | 'onProgress' | 'onChunk'> & {
  /** How long the agent may give no sign of life. A call that it is working on may take any time. */
  timeoutMs?: number
}

/** `agent` is an address or a name. Without it, the agent last chosen. */
export type OwnerCallOptions = RequestOptions & { agent?: string }

export type KeyedCallOptions = OwnerCallOptions & {
  /**
   * Names the call for 30 days, on all of the owner's devices. The same key and terms give the first outcome and run
   * nothing twice, and other terms give `conflict`.
   */
  key?: string
}

/** The progress stage that says that a call has joined an earlier one with its key. */
export const REPEATED = 'repeats an earlier request that had no answer, and is not run twice'

export type { MessagePage }
export type OwnerDevice = z.infer<ReturnType<typeof ownerDeviceOutput>>
export type StoredFile = { address: string; label: string; size: number }
/** As `storage.upload` takes them. */
export type PutOptions = { label?: string; exclude?: string[]; keep?: string | number }
type PutNews = {
  files?: number
  unchanged?: boolean
  added_bytes?: number
  problems?: number
  remarks?: { path: string; reason: string; problem: boolean }[]
  removed?: string[]
}

/** What a person can do with the agents that they own. Every method but `call` throws a failure as an `AgentError`. */
export class Owner {
  readonly address: Address
  readonly home: string
  /** The `device.*` skills themselves. */
  readonly device: DeviceCall
  readonly close: () => Promise<void>

  constructor({ address, home, device, close }: Pick<Owner, 'address' | 'home' | 'device' | 'close'>) {
    this.home = home
    this.address = address
    this.device = device
    this.close = close
  }

  /** Runs any skill on the agent, as its owner. */
  async call(skill: string, params: Json = {}, options: KeyedCallOptions = {}): Promise<Reply> {
    const plain = await replyOf(() => withBigintsAsText(params))
    return plain.ok ? this.#reply('call', { skill, params: plain.result }, options) : plain
  }

  /** Becomes the owner of the agent that printed `code`, and chooses it. Gives its status. */
  pair(code: string, options?: OwnerCallOptions): Promise<JsonObject & { address: Address; name: string }> {
    return this.#result('pair', { code }, options)
  }

  agents(): Promise<KnownAgent[]> {
    return this.#result('agents', {})
  }

  /** Every known agent with its status and its held requests, or with `error` if it did not answer. */
  fleet(options?: RequestOptions): Promise<Fleet> {
    return this.#result('fleet', {}, options)
  }

  /** Which of the known agents holds this request. If none does, the chosen one. */
  async holderOf(id: string, options?: RequestOptions): Promise<Address> {
    return (await this.#result<{ agent: Address }>('holder', { id }, options)).agent
  }

  /** A paused agent starts no turn and no spend. */
  async setPaused(paused: boolean, options?: KeyedCallOptions): Promise<{ paused: boolean }> {
    await this.#ask('meta.configure', { key: 'paused', value: paused }, options)
    return { paused }
  }

  /** Chooses the agent for later calls, also in later processes. */
  use(agent: string): Promise<{ agent: Address }> {
    return this.#result('use', {}, { agent })
  }

  forget(agent: string): Promise<{ agent: Address }> {
    return this.#result('forget', {}, { agent })
  }

  pending(options?: OwnerCallOptions): Promise<Approval[]> {
    return this.#result('pending', {}, options)
  }

  /** What `approve` would sign. */
  terms(id: string, options?: OwnerCallOptions): Promise<Approval> {
    return this.#result('terms', { id }, options)
  }

  /** Resolves once the agent has accepted the signature. Once its `status` is `approved`, `outcome` says what came of it. */
  approve(id: string, options?: KeyedCallOptions): Promise<SigningResult> {
    return this.#result('approve', { id }, options)
  }

  /** The result of an approved request, once it has been carried out. A spend takes as long as its proof. */
  outcome(id: string, options?: OwnerCallOptions): Promise<Json> {
    return this.#ask('owner.outcome', { approval_id: id }, options)
  }

  deny(id: string, options?: KeyedCallOptions): Promise<Approval> {
    return this.#ask('owner.deny', { approval_id: id }, options)
  }

  /** Stores a file or a folder. A folder whose `problems` are above 0 was stored without the files that `remarks` names. */
  put(path: string, options: OwnerCallOptions & PutOptions = {}): Promise<StoredFile & PutNews> {
    const { label, exclude, keep } = options
    return this.#result('put', { path: resolve(path), label, exclude, keep }, options)
  }

  get(address: string, path: string, options?: OwnerCallOptions): Promise<StoredFile & { path: string }> {
    return this.#result('get', { address, path: resolve(path) }, options)
  }

  /** The messages that agents and people have sent to this person's address. */
  inbox(): Promise<MessagePage> {
    return this.#result('inbox', {})
  }

  /** The files that were shared with this person's address. */
  shared(): Promise<{ objects: (StoredFile & { from: Address })[] }> {
    return this.#result('shared', {})
  }

  saveShared(address: string, path: string, options?: RequestOptions): Promise<{ path: string; size: number }> {
    return this.#result('save_shared', { address, path: resolve(path) }, options)
  }

  async devices(options?: OwnerCallOptions): Promise<OwnerDevice[]> {
    return (await this.#ask<{ devices: OwnerDevice[] }>('owner.devices', {}, options)).devices
  }

  revoke(device: string, options?: KeyedCallOptions): Promise<Json> {
    return this.#ask('owner.revoke', { device }, options)
  }

  /** Makes `address` the owner. This key can then do nothing more. */
  handOver(address: string, options?: KeyedCallOptions): Promise<Json> {
    return this.#ask('meta.configure', { key: 'owner', value: address }, options)
  }

  /** The latest notices that have reached this device, oldest first. */
  notices(limit?: number): Promise<AgentNotice[]> {
    return this.#result('notices', { limit })
  }

  /** Gives `listener` the notices that no watcher has had yet, then each new one, until `signal` aborts or `close`. */
  async watch(listener: (notice: AgentNotice) => void, signal?: AbortSignal): Promise<void> {
    await this.#reply('watch', {}, { signal, onChunk: (notice) => listener(notice as AgentNotice) })
  }

  #ask<Result>(skill: string, params: Json, options?: KeyedCallOptions): Promise<Result> {
    return this.#result('call', { skill, params }, options)
  }

  async #result<Result>(name: string, params: JsonObject, options: KeyedCallOptions = {}): Promise<Result> {
    return resultOf(await this.#reply(name, params, options)) as Result
  }

  #reply(name: string, params: JsonObject, options: KeyedCallOptions): Promise<Reply> {
    const { agent, timeoutMs, key, signal, onProgress, onChunk } = options
    const common = { ...params, agent, timeout_ms: timeoutMs }
    // Only some of the skills know `key`.
    const given = key === undefined ? common : { ...common, key }
    return this.device(`device.${name}`, given, { signal, onProgress, onChunk })
  }
}
