import { join } from 'node:path'
import { Background } from '../../base/async/background.ts'
import type { Clock } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { codeCacheFolders } from '../../base/code-cache.ts'
import type { Identity } from '../../base/identity/identity.ts'
import { homeFiles, type NetworkName } from '../../base/store/home.ts'
import type { MemoryFolder } from '../../base/store/memory-folder.ts'
import { Restorations } from '../../base/store/restored.ts'
import { Retention } from '../../base/store/retention.ts'
import { Store } from '../../base/store/store.ts'
import type { JsonObject } from '../../base/values/json.ts'
import type { Log } from '../../base/values/log.ts'
import { TIMINGS, type Timings } from '../../networks/timings.ts'
import { Approvals } from './approvals.ts'
import { type CoreSettings, defineCoreSettings } from './core-settings.ts'
import { Counters } from './counters.ts'
import { Gate } from './gate.ts'
import { SpendingHold } from './hold.ts'
import { Jobs } from './jobs.ts'
import { Names } from './names.ts'
import { Permissions } from './permissions.ts'
import { Registry } from './registry.ts'
import { Settings } from './settings.ts'

/** Something that the owner should hear of. It reaches only the owner, so it may hold private text. */
export type Notice = { kind: string; text: string; data?: JsonObject }

/** Broadcast to anyone on the host, so `data` holds ids and states only: no key, amount, file content or message. */
export type PublicEvent = { name: string; data: JsonObject }

/** One line of `agent doctor`. `mend` says what to do about anything that is not `ok`. */
export type Finding = { check: string; state: 'ok' | 'warning' | 'failed'; detail: string; mend?: string }

/** What every capability is built on. */
export interface Core {
  /** A private folder. Each capability keeps its files in a subfolder of its own, and encrypts what is secret. */
  readonly home: string
  /** Nothing secret may then be in the clear in the home, even for a moment. */
  readonly hasPassphrase: boolean
  /**
   * The path, not made yet, of a folder for files that must be in the clear while they are worked on. It is in the
   * home, or with a passphrase in memory, where it ends with the process. Ask for it anew at each use.
   */
  workFolder(name: string): string
  readonly network: NetworkName
  readonly timings: Timings
  readonly identity: Identity
  readonly clock: Clock
  readonly log: Log
  readonly store: Store
  readonly restorations: Restorations
  readonly retention: Retention
  readonly background: Background
  readonly settings: Settings
  readonly config: CoreSettings
  readonly skills: Registry
  readonly names: Names
  readonly permissions: Permissions
  readonly approvals: Approvals
  readonly jobs: Jobs
  readonly gate: Gate
  readonly spendingHold: SpendingHold
  readonly counters: Counters
  /** Emit next to the write that it reports, and both commit together. */
  readonly notices: Emitter<Notice>
  readonly events: Emitter<PublicEvent>
  /** Each adds fields to `meta.status`, at once, in constant time, and with no outside text. */
  readonly status: (() => JsonObject)[]
  /** Each adds lines to `meta.doctor`, and may ask the network. */
  readonly checks: (() => Finding[] | Promise<Finding[]>)[]
  /** Folders that no path in a skill may reach, even inside the files folder. */
  readonly closedFolders: (() => string)[]
}

export type CoreOptions = Pick<Core, 'home' | 'network' | 'identity' | 'clock' | 'log'> & {
  /** By default, `agent.db` in the home. */
  store?: Store
  /** Given for a home with a passphrase. */
  memory?: MemoryFolder
}

export function createCore(options: CoreOptions): Core {
  const { home, network, identity, clock, log, memory } = options
  const store = options.store ?? new Store(homeFiles(home).database, clock)
  const memoryPath = memory?.path
  const background = new Background(clock, log)
  const settings = new Settings(store)
  const config = defineCoreSettings(settings, identity.address)
  const skills = new Registry()
  const names = new Names()
  const counters = new Counters()
  const permissions = new Permissions(config)
  const retention = new Retention(store, clock, background)
  const approvals = new Approvals({ store, clock, background, retention, config, names, self: identity.address })
  const jobs = new Jobs(store, clock, background, retention)
  const restorations = new Restorations(store, clock)
  const gate = new Gate({
    store,
    restorations,
    log,
    skills,
    names,
    permissions,
    approvals,
    jobs,
    counters,
    stopping: background.signal,
  })
  return {
    home,
    hasPassphrase: memory !== undefined,
    workFolder: (name) => memory?.lend(name) ?? join(home, name),
    network,
    timings: TIMINGS[network],
    identity,
    clock,
    log,
    store,
    restorations,
    retention,
    background,
    settings,
    config,
    skills,
    names,
    permissions,
    approvals,
    jobs,
    gate,
    spendingHold: new SpendingHold(),
    counters,
    notices: new Emitter(),
    events: new Emitter(),
    status: [],
    checks: [],
    closedFolders: [...(memoryPath ? [memoryPath] : []), ...codeCacheFolders()].map((folder) => () => folder),
  }
}

/** Call once every capability is wired. */
export async function startCore(core: Core): Promise<void> {
  await core.background.start()
  core.gate.resume()
  await core.store.durable()
}

export async function stopCore(core: Core): Promise<void> {
  await core.background.stop()
  core.store.close()
}
