import { resolve } from 'node:path'
import type { Connection, NetworkName } from '../base/store/home.ts'
import { AgentError } from '../base/values/errors.ts'
import type { JsonObject } from '../base/values/json.ts'
import { expandTilde } from '../base/values/typed-path.ts'

/** A flag of `agent up`. Its variable is `AGENT_` and its name; the module reads the same variables. */
export interface Flag {
  name: string
  value: string
  description: string
  /** Other agents' spellings, which have variables too. */
  aliases?: string[]
  variables?: string[]
  repeatable?: boolean
  isPath?: boolean
  setting?: string
  connection?: keyof Connection
}

// biome-ignore format: a table
export const FLAGS: readonly Flag[] = [
  { name: 'network', value: 'local|logos', description: 'local is play money on this machine (default for a new home)' },
  { name: 'owner', value: 'address', description: 'who approves spends; without it you get a pairing code', setting: 'owner' },
  { name: 'per-tx-limit', value: 'amount', description: 'most for one spend without the owner, such as 1.5LEZ (default 0)', aliases: ['spending-limit'], setting: 'per_tx_limit' },
  { name: 'per-period-limit', value: 'amount', description: 'most for all spends in one period (default: the per-tx limit)', aliases: ['period-limit'], setting: 'per_period_limit' },
  { name: 'period-seconds', value: 'seconds', description: 'length of the sliding period, such as 12h (default 1 day)', setting: 'period_seconds' },
  { name: 'approval-seconds', value: 'seconds', description: 'how long a held spend waits (default 1 day)', setting: 'approval_seconds' },
  { name: 'approvers', value: 'json', description: 'the people of whom several must approve a large spend', setting: 'approvers' },
  { name: 'name', value: 'text', description: "the name on the agent's card", setting: 'name' },
  { name: 'fund', value: 'amount', description: 'local network: start with this much play money' },
  { name: 'files-dir', value: 'dir', description: 'the folder that paths in skills stay inside', isPath: true, setting: 'files_dir' },
  { name: 'skills-dir', value: 'dir', description: 'the folder of third-party skills', isPath: true, setting: 'skills_dir' },
  { name: 'offer', value: 'skill=price', description: 'let other agents hire a skill (repeatable)', repeatable: true, setting: 'offers' },
  { name: 'model', value: 'name', description: 'the language model; its key goes in AGENT_MODEL_KEY', setting: 'model' },
  { name: 'model-url', value: 'url', description: "the model's endpoint", setting: 'model_url' },
  { name: 'logoscore', value: 'bin', description: 'logos network: the logoscore program', variables: ['LOGOSCORE_BIN'], connection: 'logoscore' },
  { name: 'modules-dir', value: 'dir', description: 'logos network: the folder of the stock modules', isPath: true, connection: 'modulesDir' },
  { name: 'sequencer', value: 'url', description: "logos network: the sequencer's RPC", variables: ['AGENT_SEQUENCER_URL', 'SEQUENCER'], connection: 'sequencerUrl' },
  { name: 'messaging-config', value: 'preset|json', description: "logos network: the messaging node's preset or configuration", connection: 'messagingConfig' },
  { name: 'messaging-url', value: 'url', description: "use a standalone messaging node's REST API", connection: 'messagingUrl' },
  { name: 'storage-url', value: 'url', description: "use a standalone storage node's REST API", connection: 'storageUrl' },
  { name: 'evm-rpc', value: 'url', description: "also hold ETH and tokens, through this EVM node's RPC", connection: 'evmRpc' },
  { name: 'evm-token', value: 'symbol=address', description: 'a token to hold there; add :DECIMALS unless it is USDC (repeatable)', repeatable: true, setting: 'evm_tokens' },
  { name: 'asset-limits', value: 'json', description: 'limits of other assets than LEZ: {"USDC":{"per_tx":"2 USDC"}}', setting: 'asset_limits' },
  { name: 'local-dir', value: 'dir', description: 'local network: where its members meet', isPath: true, connection: 'localDir' },
  { name: 'listen', value: 'host:port', description: 'local network: accept relays of other machines here', connection: 'listen' },
  { name: 'peer', value: 'host:port', description: 'local network: a relay to dial (repeatable)', repeatable: true, connection: 'peers' },
  { name: 'passphrase', value: 'text', description: 'encrypts the home, and opens it; safer in its variable' },
]

export interface Configuration {
  network?: NetworkName
  connection: Connection
  /** From variables. */
  settings: JsonObject
  /** From flags. */
  typedSettings: JsonObject
  fund?: string
  passphrase?: string
}

export function variablesOf({ name, aliases = [], variables = [] }: Flag): string[] {
  return [...[name, ...aliases].map((flag) => `AGENT_${flag.toUpperCase().replaceAll('-', '_')}`), ...variables]
}

/** Flags, by name, win over variables. A repeated flag is one text, joined by commas. */
export function readConfiguration(
  environment: NodeJS.ProcessEnv,
  flags: Readonly<Record<string, string | undefined>> = {},
): Configuration {
  const typedFor = (flag: Flag): string | undefined => {
    const [name, other] = [flag.name, ...(flag.aliases ?? [])].filter((spelling) => flags[spelling] !== undefined)
    if (name && other && flags[name] !== flags[other]) {
      throw new AgentError('invalid_argument', `--${name} and --${other} are one flag. Give one.`)
    }
    return name && flags[name]
  }
  const variableFor = (flag: Flag): string | undefined =>
    variablesOf(flag)
      .map((variable) => environment[variable])
      .find((text) => text?.trim())
  const given = valuesOf((flag) => typedFor(flag) ?? variableFor(flag))
  const named = (name: string): string | undefined => given.find(([flag]) => flag.name === name)?.[1]
  return {
    network: parseNetwork(named('network')),
    connection: Object.fromEntries(
      given.flatMap(([{ connection, repeatable }, value]) =>
        connection ? [[connection, repeatable ? (value.match(/[^,\s]+/g) ?? []) : value]] : [],
      ),
    ),
    settings: {
      ...settingsFrom(variableFor),
      ...(environment.AGENT_MODEL_KEY?.trim() && { model_key: environment.AGENT_MODEL_KEY.trim() }),
    },
    typedSettings: settingsFrom(typedFor),
    fund: named('fund'),
    passphrase: named('passphrase'),
  }
}

type Source = (flag: Flag) => string | undefined

function valuesOf(source: Source): [Flag, string][] {
  return FLAGS.flatMap((flag): [Flag, string][] => {
    const value = source(flag)
    return value === undefined ? [] : [[flag, flag.name === 'passphrase' ? value : clean(flag, value)]]
  })
}

function settingsFrom(source: Source): JsonObject {
  const values = valuesOf((flag) => (flag.setting ? source(flag) : undefined))
  return Object.fromEntries(values.map(([{ setting }, value]) => [setting, value]))
}

/** The part that a running agent can take. */
export function setupOf({ settings, typedSettings, fund }: Configuration): JsonObject {
  return { settings, typedSettings, fund }
}

function clean(flag: Flag, given: string): string {
  const value = given.trim()
  if (value === '') return value
  if (flag.value === 'url' && !(/^https?:\/\//i.test(value) && URL.canParse(value))) {
    throw new AgentError('invalid_argument', `--${flag.name} needs a URL that starts with http:// or https://.`)
  }
  return flag.isPath || (flag.value === 'bin' && value.includes('/')) ? resolve(expandTilde(value)) : value
}

function parseNetwork(given: string | undefined): NetworkName | undefined {
  const name = given?.toLowerCase()
  if (name === undefined || name === 'local' || name === 'logos') return name
  throw new AgentError('invalid_argument', `There is no network "${given}". Choose local or logos.`)
}
