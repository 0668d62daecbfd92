import { existsSync, openSync, writeFileSync } from 'node:fs'
import { mkdir } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { type Configuration, FLAGS, variablesOf } from '../../../agent/flags.ts'
import { readTextIfPresent, writePrivateFile } from '../../../base/store/files.ts'
import { MemoryFolder } from '../../../base/store/memory-folder.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { jsonObjectSchema } from '../../../base/values/schemas.ts'
import { daemonFiles } from './logoscore.ts'

const STORAGE_FOLDER = '.logos_storage'
/** Two nodes cannot have any of these in common. */
const UNSHARED_STORAGE_SETTINGS = ['listen-port', 'disc-port', 'metrics', 'metrics-port', 'log-file', 'net-privkey']

/**
 * Every module inherits these, so they hold no secret. Settings go over the control socket instead, once, and the
 * passphrase stays with this process. The owner is also named here, as a first start from the phrase needs it sooner.
 */
export function daemonEnvironment(home: string, given: Configuration): NodeJS.ProcessEnv {
  const { connection, passphrase } = given
  const owner = given.typedSettings.owner ?? given.settings.owner
  const ours = new Set([...FLAGS.flatMap(variablesOf), 'AGENT_MODEL_KEY'])
  const inherited = Object.entries(process.env).filter(([name]) => !ours.has(name) && !/^AGENT_.*PASSPHRASE/.test(name))
  const connecting = FLAGS.flatMap((flag) => {
    const value = flag.connection && connection[flag.connection]
    return value ? [[variablesOf(flag)[0], String(value)]] : []
  })
  return {
    // The wallet's prover is installed for the user, and must still be found.
    RISC0_HOME: join(homedir(), '.risc0'),
    ...Object.fromEntries([...inherited, ...connecting]),
    // `storage_module` keeps its node under HOME, where a second agent or Basecamp would want the same folder.
    HOME: daemonFiles(home).userFolder,
    AGENT_USER_HOME: homedir(),
    AGENT_HOME: home,
    AGENT_NETWORK: 'logos',
    AGENT_COMING_OWNER: typeof owner === 'string' ? owner : undefined,
    AGENT_PASSPHRASE_FILE: passphrase ? keepInMemory(home, passphrase) : undefined,
  }
}

/**
 * The path of a file that only this process keeps alive. No folder lists it, so it ends with the process, however that
 * dies, and outlasts the emptying of /dev/shm at a logout.
 */
function keepInMemory(home: string, secret: string): string {
  const memory = new MemoryFolder(daemonFiles(home).folder)
  const descriptor = openSync(join(memory.make(), 'passphrase'), 'w', 0o600)
  memory.remove()
  writeFileSync(descriptor, `${secret}\n`)
  return `/proc/${process.pid}/fd/${descriptor}`
}

/** A new storage node starts from the user's own settings, so that one who chose a private network stays on it. */
export async function prepareUserFolder(home: string): Promise<void> {
  const folder = join(daemonFiles(home).userFolder, STORAGE_FOLDER)
  const path = join(folder, 'config.json')
  await mkdir(folder, { recursive: true, mode: 0o700 })
  const usersOwn = existsSync(path) ? undefined : await readSettings(join(homedir(), STORAGE_FOLDER, 'config.json'))
  if (!usersOwn) return
  const shared = Object.entries(usersOwn).filter(([key]) => !UNSHARED_STORAGE_SETTINGS.includes(key))
  const settings = { ...Object.fromEntries(shared), 'data-dir': join(folder, 'data') }
  await writePrivateFile(path, `${JSON.stringify(settings, null, 2)}\n`)
}

async function readSettings(path: string): Promise<JsonObject | undefined> {
  const text = await readTextIfPresent(path)
  try {
    return text === undefined ? undefined : jsonObjectSchema.parse(JSON.parse(text))
  } catch (cause) {
    const message = `${path}, from which the agent's storage node is set up, is not a JSON object. Mend or remove it.`
    throw new AgentError('damaged', message, { cause })
  }
}
