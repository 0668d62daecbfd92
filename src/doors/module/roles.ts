import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { readConfiguration } from '../../agent/flags.ts'
import type { OwnerApp } from '../../agent/owner-app.ts'
import { Lazy } from '../../base/async/lazy.ts'
import { readHomeRecord, resolveHome } from '../../base/store/home.ts'
import { decodeText } from '../../base/values/decode.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Core } from '../../core/gate/core.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import type { RunningAgent } from '../control/running-agent.ts'
import { broadcastEvents } from './broadcast.ts'

export interface RolesOptions {
  /** The folder that the host gives this module. */
  stateDir: string
  bus: ModuleBus
  broadcast(name: string, args: string[]): void
  /** The agent stopped because it could not go on. */
  onFault(error: unknown): void
}

/** The module's two roles, agent and owner's app. Each starts at its first use, and neither needs the other. */
export class Roles {
  readonly #options: RolesOptions
  readonly #home: string
  readonly #agent = new Lazy(() => this.#startAgent())
  readonly #owner = new Lazy(() => this.#openOwner())
  #core: Core | undefined

  constructor(options: RolesOptions) {
    this.#options = options
    this.#home = resolveHome(process.env.AGENT_HOME || options.stateDir, 'agent')
  }

  /** False on a machine that only runs the owner's app, where no agent must come into being unasked. */
  async wantsAgent(): Promise<boolean> {
    if (this.#agent.started || process.env.AGENT_HOME) return true
    const { settings, fund } = readConfiguration(process.env)
    return Object.keys(settings).length > 0 || fund !== undefined || (await readHomeRecord(this.#home)) !== undefined
  }

  /** After a failed start or `agent down`, the next use starts it again. */
  core(): Core | Promise<Core> {
    return this.#core ?? this.#agent.get().then(({ agent }) => agent.core)
  }

  owner(): Promise<OwnerApp> {
    return this.#owner.get()
  }

  async stop(): Promise<void> {
    const stopAgent = ({ stop, ended }: RunningAgent): Promise<void> => {
      stop()
      return ended
    }
    await Promise.allSettled([
      this.#agent.started?.then(stopAgent),
      this.#owner.started?.then((owner) => owner.close()),
    ])
  }

  async #startAgent(): Promise<RunningAgent> {
    const { bus, broadcast, onFault } = this.#options
    const configuration = readConfiguration(process.env)
    const { runAgent } = await import('../control/running-agent.ts')
    const running = await runAgent({
      ...configuration,
      passphrase: configuration.passphrase ?? (await passphraseInFile()),
      comingOwner: process.env.AGENT_COMING_OWNER,
      home: this.#home,
      network: configuration.network ?? (await readHomeRecord(this.#home))?.network ?? 'logos',
      bus,
      extend: (core) => broadcastEvents(core, broadcast),
    })
    this.#core = running.agent.core
    running.ended.then(() => {
      this.#agent.forget()
      this.#core = undefined
    }, onFault)
    return running
  }

  async #openOwner(): Promise<OwnerApp> {
    const { stateDir, bus, broadcast } = this.#options
    const home = resolveHome(process.env.AGENT_OWNER_HOME || join(stateDir, 'owner'), 'owner')
    const { network, connection } = readConfiguration(process.env)
    const { openOwnerApp } = await import('../../agent/owner-app.ts')
    const owner = openOwnerApp({ home, network, connection, bus })
    owner.changed.on(() => broadcast('owner_changed', []))
    return owner
  }
}

/** Every module of a host inherits its variables, so the passphrase is better named by a file. */
async function passphraseInFile(): Promise<string | undefined> {
  const path = process.env.AGENT_PASSPHRASE_FILE
  if (!path) return undefined
  const bytes = await readFile(path).catch((cause: unknown) => {
    const advice = 'If `agent up` started this host, run `agent down` and `agent up` again.'
    throw new AgentError('locked', `The passphrase cannot be read from ${path}. ${advice}`, { cause })
  })
  const passphrase = decodeText(bytes, path).replace(/\n$/, '')
  if (passphrase.trim() === '') throw new AgentError('locked', `${path}, which should hold the passphrase, is empty.`)
  return passphrase
}
