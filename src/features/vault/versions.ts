import { isoTime, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import { tenantOf } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { periodOf } from '../../core/gate/periods.ts'
import { cidSchema } from '../../networks/logos/storage/node-format.ts'
import type { Catalogue, FileRecord } from './catalogue.ts'
import { type Files, notInVault } from './files.ts'
import type { Packs } from './folders/packs.ts'
import { expired } from './keep-rule.ts'
import type { VaultParts } from './kept-files.ts'
import type { Upkeep } from './upkeep.ts'

/** What a caller asks for: an address, or a label and perhaps a time. */
export type Wanted = { address: string; at?: string }

/**
 * All that the agent stored under one label are versions of one thing. A label never finds what someone else shared or
 * stored, so that nobody can put a file in the place of the owner's.
 */
export class Versions {
  readonly #core: Core
  readonly #catalogue: Catalogue
  readonly #files: Files
  readonly #packs: Packs
  readonly #upkeep: Upkeep

  constructor({ core, catalogue }: VaultParts, files: Files, packs: Packs, upkeep: Upkeep) {
    this.#core = core
    this.#catalogue = catalogue
    this.#files = files
    this.#packs = packs
    this.#upkeep = upkeep
  }

  /** An address that the vault does not list has no record. It may still open. */
  async find({ address: name, at }: Wanted, caller: Caller): Promise<{ address: string; record?: FileRecord }> {
    const address = await this.#asAddress(name, caller)
    if (address !== undefined) {
      if (at !== undefined)
        throw new AgentError('invalid_argument', 'An address names one version. A date goes with a label.')
      return { address, record: (await this.#files.visible(address, caller))[0] }
    }
    const label = this.#asLabel(name)
    const record = this.#catalogue.version(label, await this.lastMsOf(at))
    if (record) return { address: record.address, record }
    const first = this.#catalogue.versions(label).at(-1)
    if (!first) throw noSuchLabel(name)
    throw new AgentError(
      'not_found',
      `The oldest version of "${label}" is later than that: ${isoTime(first.stored_at)}.`,
    )
  }

  /** The end of the day, minute or second that is named, so that a time from a list of versions finds that version. */
  async lastMsOf(at: string | undefined): Promise<number> {
    if (at === undefined) return Number.MAX_SAFE_INTEGER
    const { untilMs } = await periodOf(this.#core, { until: at })
    const time = /\d:\d\d(:\d\d(\.\d)?)?/.exec(at)
    return untilMs - 1 + (!time ? 0 : time[2] ? 1 : time[1] ? SECOND_MS : MINUTE_MS)
  }

  async get(wanted: Wanted, caller: Caller): Promise<FileRecord> {
    const { address, record } = await this.find(wanted, caller)
    if (!record) throw notInVault(address)
    return record
  }

  /** A label's versions, newest first, and then the copies that were made to be shared. Or what has the address. */
  async all(name: string, caller: Caller): Promise<FileRecord[]> {
    const address = await this.#asAddress(name, caller)
    if (address !== undefined) return this.#files.visible(address, caller)
    const stored = this.#asLabel(name)
    return [...this.#catalogue.versions(stored), ...this.#catalogue.sharedCopies(stored)]
  }

  /** Returns the addresses that it removed. */
  async remove(name: string, { all, keep }: { all?: boolean; keep?: string }, caller: Caller): Promise<string[]> {
    const address = await this.#asAddress(name, caller)
    if (address !== undefined) {
      if (keep !== undefined)
        throw new AgentError('invalid_argument', 'An address names one version. A rule goes with a label.')
      return this.#remove([address], caller)
    }
    const versions = await this.all(name, caller)
    if (versions.length === 0) throw noSuchLabel(name)
    if (all && keep !== undefined) throw new AgentError('invalid_argument', 'Give either all or keep.')
    if (keep !== undefined) return this.prune(this.#asLabel(name), keep, caller)
    if (all || versions.length === 1) return this.#remove(versions.map(addressOf), caller)
    const ways = "Give one version's address, a rule with --keep (keep), or --all (all)."
    throw new AgentError('conflict', `"${name}" has ${versions.length} versions and shared copies. ${ways}`)
  }

  prune(label: string, rule: string, caller: Caller): Promise<string[]> {
    return this.#remove(expired(this.#catalogue.versions(label), rule).map(addressOf), caller)
  }

  async #remove(addresses: string[], caller: Caller): Promise<string[]> {
    await Promise.all(addresses.map((address) => this.#files.remove(address, caller)))
    if (addresses.length > 0) await this.#packs.tidy()
    return addresses
  }

  /** `undefined` if the name is to be taken as a label. */
  async #asAddress(name: string, caller: Caller): Promise<string | undefined> {
    const address = cidSchema.safeParse(name).data
    if (address !== undefined) return address
    assertOwnVault(caller)
    await this.#upkeep.settled()
    return undefined
  }

  /** As it was typed, or else without stray spaces and the `/` that a shell puts after a folder's name. */
  #asLabel(name: string): string {
    return this.#catalogue.version(name) ? name : name.trim().replace(/(?<=.)\/$/, '')
  }
}

export function assertOwnVault(caller: Caller): void {
  if (tenantOf(caller) !== undefined)
    throw new AgentError('forbidden', 'A peer can name its files only by their addresses.')
}

function addressOf({ address }: FileRecord): string {
  return address
}

function noSuchLabel(name: string): AgentError {
  const advice = 'See `agent files` (storage.list). What others have shared goes by its address.'
  return new AgentError(
    'not_found',
    `Nothing in the vault has the address or the label "${name.slice(0, 200)}". ${advice}`,
  )
}
