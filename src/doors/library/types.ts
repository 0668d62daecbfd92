import type { Connection } from '../../base/store/home.ts'
import type { Address } from '../../base/values/address.ts'
import type { JsonObject } from '../../base/values/json.ts'
import type { Approval } from '../../core/gate/approval-terms.ts'
import type { Owner } from '../../features/owner/device/owner-api.ts'
import type { OwnSkill, SkillsWith, TypedCall } from './calls.ts'
import type { Skills } from './skills.generated.ts'

export interface AgentConfig<Own extends readonly OwnSkill[] = readonly OwnSkill[]> {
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
  skills?: Own
}

export interface OwnerConfig extends Pick<AgentConfig, 'home' | 'network' | 'connection' | 'passphrase'> {
  /** Restores an identity into a new home. */
  phrase?: string
  /** The agent to talk to, by address or name. It is remembered. */
  agent?: string
}

/** What an agent tells the program that embeds it. Amounts are in base units. */
export interface AgentEvents {
  /** Money has arrived. `from` is the sender's address, where it is known. */
  income: { amount: string; from?: string; purpose: string }
  /** A request has begun to wait for the owner. */
  held: Approval
  message: Skills['messaging.inbox']['result']['messages'][number]
  /** A task that the agent has hired or serves has a new state. `agent.task_status` gives the rest. */
  task: { task_id: string; role: 'hired' | 'served'; state: string }
}

export interface LogosAgent<Own extends readonly OwnSkill[] = []> {
  readonly address: Address
  /**
   * Runs a skill as an operator, so within the limits. Rejects with an `AgentError`.
   *
   * @example const { balance } = await agent.call('wallet.balance')
   */
  call: TypedCall<SkillsWith<Own>>
  /**
   * Tells `listener` of each event from now on, once it is on the disk. Returns a function that ends that.
   *
   * @example agent.on('income', ({ amount }) => console.log(`Received ${amount}.`))
   */
  on<Name extends keyof AgentEvents>(name: Name, listener: (event: AgentEvents[Name]) => unknown): () => void
  stop(): Promise<void>
}

/** A network inside this process. It opens no port, and `close` stops its members and deletes all that they stored. */
export interface MemoryNetwork {
  createAgent<const Own extends readonly OwnSkill[] = []>(
    config?: Pick<AgentConfig<Own>, 'settings' | 'fund' | 'skills'>,
  ): Promise<LogosAgent<Own>>
  createOwner(): Promise<Owner>
  close(): Promise<void>
}
