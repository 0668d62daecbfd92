import type { Connection } from '../../base/store/home.ts'
import type { Address } from '../../base/values/address.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import type { Owner } from '../../features/owner/device/owner-api.ts'
import type { PluginDefinition } from '../../features/plugins/define.ts'

export interface AgentConfig {
  /** The agent's folder, created if it is new. */
  home: string
  /** Without Logos Core, `logos` reaches only the standalone nodes in `connection`. By default, `local`. */
  network?: 'local' | 'logos'
  connection?: Connection
  /** Encrypts the home, also one that exists already, and opens it. */
  passphrase?: string
  /** Keys of `agent configure`, such as `per_tx_limit`, `owner` and `offers`. */
  settings?: JsonObject
  /** Local network: play money to start with. */
  fund?: bigint | number | string
  /** They run in your process, with no sandbox. */
  skills?: readonly (PluginDefinition | PluginDefinition<never>)[]
}

export interface OwnerConfig extends Pick<AgentConfig, 'home' | 'network' | 'connection' | 'passphrase'> {
  /** Restores an identity into a new home. */
  phrase?: string
  /** The agent to talk to, by address or name. It is remembered. */
  agent?: string
}

export interface CallConfig {
  /** A call with a key takes effect once, however often it is repeated. */
  key?: string
  signal?: AbortSignal
  onProgress?: (progress: { stage: string; done?: number; total?: number }) => void
  onChunk?: (chunk: Json) => void
  /** Answers a skill's question. */
  ask?: (question: string) => Promise<Json>
}

export interface LogosAgent {
  readonly address: Address
  /** Runs a skill as an operator, so within the limits. Rejects with an `AgentError`. */
  call<Result = JsonObject>(skill: string, params?: Json, options?: CallConfig): Promise<Result>
  stop(): Promise<void>
}

/** A network inside this process. It opens no port, and `close` stops its members and deletes all that they stored. */
export interface MemoryNetwork {
  createAgent(config?: Pick<AgentConfig, 'settings' | 'fund' | 'skills'>): Promise<LogosAgent>
  createOwner(): Promise<Owner>
  close(): Promise<void>
}
