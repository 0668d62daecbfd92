import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import type { Address } from '../values/address.ts'
import { AgentError } from '../values/errors.ts'
import { expandTilde } from '../values/typed-path.ts'
import { readTextIfPresent, writePrivateFile } from './files.ts'

export type NetworkName = 'local' | 'logos'
export type Role = 'agent' | 'owner'

/** How a home reaches its network. It is remembered, so a later start needs no flags. */
export type Connection = {
  /** Where the members of the local network meet. */
  localDir?: string
  /** Multiaddresses for the embedded relay. */
  listen?: string
  peers?: string[]
  messagingUrl?: string
  /** A preset name, or a node configuration as JSON, for `delivery_module`. */
  messagingConfig?: string
  storageUrl?: string
  sequencerUrl?: string
  /** The JSON-RPC endpoint of an EVM chain. Without one, the agent has no EVM wallet. */
  evmRpc?: string
  logoscore?: string
  modulesDir?: string
}

/** What a home is. It can be read while another process holds the database, and without the home's passphrase. */
export type HomeRecord = { role: Role; network: NetworkName; address: Address; connection: Connection }

/** On the logos network an agent runs inside logoscore, unless it is given a standalone node and no host. */
export function needsHost(
  network: NetworkName | undefined,
  { messagingUrl, logoscore, modulesDir }: Connection,
): boolean {
  return network === 'logos' && (!messagingUrl || Boolean(logoscore || modulesDir))
}

type HomeFile = 'record' | 'phrase' | 'database' | 'log' | 'token' | 'lastBackup'

export function homeFiles(home: string): Record<HomeFile, string> {
  return {
    record: join(home, 'home.json'),
    phrase: join(home, 'recovery-phrase'),
    database: join(home, 'agent.db'),
    log: join(home, 'agent.log'),
    token: join(home, 'control.token'),
    lastBackup: join(home, 'last-backup.json'),
  }
}

export function defaultFolder(name: Role | 'local'): string {
  return join(homedir(), '.logos-agent', name)
}

/** The given folder, else `AGENT_HOME`, else the role's default. */
export function resolveHome(given: string | undefined, role: Role): string {
  return resolve(expandTilde(given || process.env.AGENT_HOME || defaultFolder(role)))
}

export async function readHomeRecord(home: string): Promise<HomeRecord | undefined> {
  const path = homeFiles(home).record
  const text = await readTextIfPresent(path)
  return text === undefined ? undefined : parseHomeRecord(text, path)
}

/** `path` names the text's source in the error. */
export function parseHomeRecord(text: string, path: string): HomeRecord {
  try {
    return JSON.parse(text.trim()) as HomeRecord
  } catch (cause) {
    throw new AgentError('damaged', `${path} is not valid JSON. Mend it, or restore a backup.`, { cause })
  }
}

export function writeHomeRecord(home: string, record: HomeRecord): Promise<void> {
  return writePrivateFile(homeFiles(home).record, `${JSON.stringify(record, null, 2)}\n`)
}
