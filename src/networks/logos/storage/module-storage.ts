import { stat } from 'node:fs/promises'
import { resolve } from 'node:path'
import * as z from 'zod'
import { abortable, type Clock } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { ModuleBus } from '../bus.ts'
import { ModuleNode } from './module-node.ts'
import {
  assertFits,
  BLOCK_BYTES,
  cidSchema,
  downloadFailure,
  manifestSchema,
  notOnNetwork,
  reachSchema,
  readAnswer,
  spaceSchema,
  uploadFailure,
} from './node-format.ts'
import type { DownloadOptions, Manifest, Reach, Storage, TransferOptions } from './port.ts'

/** Content that is not advertised is not served either, so no other device could fetch it. */
const ADVERTISE = true
const THROUGH_MIX_NETWORK = false
const LOCAL_ONLY = false

const manifestsSchema = z.array(manifestSchema.extend({ cid: z.string() }))

/** Logos Storage through `storage_module`, 2.1 or 3. The module is first asked for at the first use. */
export class ModuleStorage implements Storage {
  readonly #node: ModuleNode
  /** Events name only the CID, so two operations on one CID at once could not be told apart. */
  readonly #cidLock = new Lock()

  constructor(bus: ModuleBus, clock: Clock) {
    this.#node = new ModuleNode(bus, clock)
  }

  async upload(path: string, options: TransferOptions = {}): Promise<string> {
    const flags = (await this.#node.ready()) === '3' ? [ADVERTISE] : []
    const done = await this.#node.perform({
      ...options,
      size: (await stat(path)).size,
      begin: async () => String(await this.#node.call('uploadUrl', resolve(path), BLOCK_BYTES, ...flags)),
      doneEvent: 'storageUploadDone',
      progressEvent: 'storageUploadProgress',
      cancelMethod: 'uploadCancel',
    })
    if (!done.success) throw uploadFailure(done.error ?? 'no cause given')
    return readAnswer(cidSchema, done.cid, 'uploadUrl')
  }

  download(cid: string, path: string, { maxBytes, ...options }: DownloadOptions = {}): Promise<void> {
    const work = async (): Promise<void> => {
      const flags = (await this.#node.ready()) === '3' ? [THROUGH_MIX_NETWORK, ADVERTISE] : []
      const found = await this.#node.perform({
        signal: options.signal,
        begin: () => this.#begin('downloadManifest', cid, ...flags),
        doneEvent: 'storageDownloadManifestDone',
      })
      if (!found.success) throw notOnNetwork(cid)
      const size = readAnswer(manifestSchema, found.manifest, 'downloadManifest').datasetSize
      assertFits(cid, size, maxBytes)
      const done = await this.#node.perform({
        ...options,
        size,
        begin: () => this.#begin('downloadToUrl', cid, resolve(path), LOCAL_ONLY, BLOCK_BYTES, ...flags),
        doneEvent: 'storageDownloadDone',
        progressEvent: 'storageDownloadProgress',
        cancelMethod: 'downloadCancel',
      })
      if (!done.success) throw downloadFailure(cid, done.error ?? 'no cause given')
      const written = await stat(path).catch(() => undefined)
      if (written?.size !== size) throw downloadFailure(cid, `it ended after ${written?.size ?? 0} of ${size} bytes`)
    }
    return abortable(this.#cidLock.run(work, { key: cid, signal: options.signal }), options.signal)
  }

  remove(cid: string): Promise<void> {
    const work = async (): Promise<void> => {
      if (!(await this.has(cid))) return
      const done = await this.#node.perform({ begin: () => this.#begin('remove', cid), doneEvent: 'storageRemoveDone' })
      if (!done.success) throw new AgentError('unavailable', `The storage node could not remove ${cid}: ${done.error}`)
    }
    return this.#cidLock.run(work, { key: cid })
  }

  has(cid: string): Promise<boolean> {
    return this.#ask(z.boolean(), 'exists', cid)
  }

  async list(): Promise<Manifest[]> {
    const manifests = await this.#ask(manifestsSchema, 'manifests')
    return manifests.map(({ cid, filename, datasetSize }) => ({ cid, name: filename ?? '', size: datasetSize }))
  }

  space(): ReturnType<Storage['space']> {
    return this.#ask(spaceSchema, 'space')
  }

  reach(): Promise<Reach> {
    return this.#ask(reachSchema, 'debug')
  }

  async #ask<Output>(schema: z.ZodType<Output>, method: string, ...args: unknown[]): Promise<Output> {
    await this.#node.ready()
    return readAnswer(schema, await this.#node.call(method, ...args), method)
  }

  async #begin(method: string, cid: string, ...args: unknown[]): Promise<string> {
    await this.#node.call(method, cid, ...args)
    return cid
  }
}
