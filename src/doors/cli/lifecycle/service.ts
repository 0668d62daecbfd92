import { execFile } from 'node:child_process'
import { createHash } from 'node:crypto'
import { mkdir, rm, writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { promisify } from 'node:util'
import { entryPath } from '../../../base/package.ts'
import { nodeProgram } from '../../../base/programs.ts'
import { writePrivateFile } from '../../../base/store/files.ts'
import { defaultFolder } from '../../../base/store/home.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { ControlClient } from '../../control/client.ts'

const START_TIMEOUT_MS = 60_000

export interface Service {
  name: string
  path: string
}

/**
 * Writes a systemd user unit. It runs `agent up` with no flags: the home remembers them, and a restart must not
 * undo what the owner has changed since.
 */
export async function writeService(home: string, passphrase?: string): Promise<Service> {
  if (/\p{Cc}/u.test(home))
    throw new AgentError('invalid_argument', "A service's home cannot have a control character in its path.")
  const suffix =
    home === defaultFolder('agent') ? '' : `-${createHash('sha256').update(home).digest('hex').slice(0, 8)}`
  const name = `logos-agent${suffix}.service`
  const folder = join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'systemd/user')
  const unit = [
    '[Unit]',
    'Description=Logos agent',
    '',
    '[Service]',
    `ExecStart=${[nodeProgram(), entryPath('agent'), 'up', '--home', home].map(quote).join(' ')}`,
    `EnvironmentFile=-${join(home, 'service.env').replaceAll('%', '%%')}`,
    '# The passphrase that `agent up --service` was given. It is in memory, and gone when the machine restarts.',
    `EnvironmentFile=-%t/${name}.env`,
    '# For a start with nobody there, put AGENT_PASSPHRASE in this file. It must not be in the home that it opens.',
    `EnvironmentFile=-${join(folder, `${name}.env`).replaceAll('%', '%%')}`,
    'Restart=on-failure',
    'RestartSec=5',
    'UMask=0077',
    'LimitCORE=0',
    'NoNewPrivileges=yes',
    '',
    '[Install]',
    'WantedBy=default.target',
  ]
  await mkdir(folder, { recursive: true })
  await writeFile(join(folder, name), `${unit.join('\n')}\n`)
  await handOverPassphrase(name, passphrase)
  return { name, path: join(folder, name) }
}

async function handOverPassphrase(name: string, passphrase: string | undefined): Promise<void> {
  // Without this folder there is no systemd for the user either.
  if (!process.env.XDG_RUNTIME_DIR) return
  const path = join(process.env.XDG_RUNTIME_DIR, `${name}.env`)
  if (!passphrase) return rm(path, { force: true })
  await writePrivateFile(path, `AGENT_PASSPHRASE="${passphrase.replace(/["\\`$]/g, '\\$&')}"\n`)
}

/** Whether systemd took it, and the agent then answered. */
export async function startService({ name }: Service, home: string): Promise<boolean> {
  const systemctl = (...args: string[]): Promise<unknown> => promisify(execFile)('systemctl', ['--user', ...args])
  try {
    await systemctl('daemon-reload')
    await systemctl('enable', '--now', name)
  } catch {
    return false
  }
  for (const deadline = Date.now() + START_TIMEOUT_MS; Date.now() < deadline; await setTimeout(100)) {
    const client = await ControlClient.find(home)
    client?.close()
    if (client) return true
  }
  throw new AgentError('timeout', `The service does not answer. See \`journalctl --user -u ${name}\`.`)
}

function quote(word: string): string {
  return JSON.stringify(word).replace(/[%$]/g, '$&$&')
}
