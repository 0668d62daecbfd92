import { execFile } from 'node:child_process'
import { createHash } from 'node:crypto'
import { mkdir, writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { promisify } from 'node:util'
import { entryPath } from '../../../base/package.ts'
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
export async function writeService(home: string): Promise<Service> {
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
    `ExecStart=${[process.execPath, entryPath('agent'), 'up', '--home', home].map(quote).join(' ')}`,
    '# AGENT_PASSPHRASE goes here, if the home has one.',
    `EnvironmentFile=-${join(home, 'service.env').replaceAll('%', '%%')}`,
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
  return { name, path: join(folder, name) }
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
