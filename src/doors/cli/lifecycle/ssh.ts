import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { promisify } from 'node:util'
import { packagePath, VERSION } from '../../../base/package.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { jsonObjectSchema } from '../../../base/values/schemas.ts'
import { shellWord } from '../../../base/values/shell.ts'
import type { Output } from '../output.ts'
import { offerPassphrase } from '../passphrases.ts'
import { askSecret } from '../secret-prompt.ts'

const APP = '"$HOME/.logos-agent/app"'
const FAIL_WITH_REFUSAL = '{ echo "$refusal" >&2; exit 1; }'
const SECRET_VARIABLES = ['AGENT_MODEL_KEY', 'AGENT_PASSPHRASE']

/** Prints a word for each fact about the home that is its argument, and nothing of what its files hold. */
const DESCRIBE_HOME = [
  'home=$1',
  '[ -n "$home" ] || home=$AGENT_HOME',
  '[ -n "$home" ] || home=$HOME/.logos-agent/agent',
  'grep -qs "^age-encryption.org/" -- "$home/recovery-phrase" && echo is-locked',
  'grep -qs "network.: *.logos" -- "$home/home.json" && echo is-on-logos',
  '[ -z "$AGENT_PASSPHRASE" ] || echo has-variable',
].join('; ')

export interface RemoteUp {
  /** As ssh takes it, such as `user@example.org`. */
  destination: string
  /** As typed, since paths among them are the remote machine's. */
  flags: Record<string, string | undefined>
  service: boolean
}

/** Installs this very package on another machine through the user's own `ssh`, and runs `agent up` there. */
export async function bringUpRemotely(output: Output, { destination, flags, service }: RemoteUp): Promise<void> {
  if (!/^\w[\w.@:%[\]/-]*$/.test(destination))
    throw new AgentError('invalid_argument', `"${destination}" is no host. Write it as ssh takes it: user@host.`)
  const { passphrase, ...plain } = flags
  const args = Object.entries(plain).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}=${value}`]))
  const home = plain.home === undefined ? '' : ` ${shellWord(`--home=${plain.home}`)}`

  output.note(`Copying logos-agent ${VERSION} to ${destination}. The first install there can take a minute or two.`)
  const copy = `umask 077 && mkdir -p ${APP} && cat > ${APP}/logos-agent.tgz`
  const describe = ['sh', '-c', DESCRIBE_HOME, 'sh', plain.home ?? ''].map(shellWord).join(' ')
  const facts = (await ssh(output, destination, `${copy} && ${describe}`, await pack())).split('\n')
  const isLocked = facts.includes('is-locked')
  const isOnLogos = facts.includes('is-on-logos') || plain.network?.trim().toLowerCase() === 'logos'
  const variables: NodeJS.ProcessEnv = { ...process.env, ...(passphrase && { AGENT_PASSPHRASE: passphrase }) }
  if (!variables.AGENT_PASSPHRASE && !facts.includes('has-variable')) {
    if (isLocked) variables.AGENT_PASSPHRASE = await askForPassphraseOf(destination)
    else if (isOnLogos) variables.AGENT_PASSPHRASE = passphrase ?? (await offerPassphrase())
  }
  // The script travels on standard input, so no secret shows in either machine's list of processes.
  const script = [
    'set -e',
    'command -v npm > /dev/null || { echo "Install Node 20.19 or newer, with npm, on this machine." >&2; exit 1; }',
    `npm install --prefix ${APP} --loglevel=error ${APP}/logos-agent.tgz >&2 < /dev/null`,
    `agent=${APP}/node_modules/.bin/agent`,
    ...SECRET_VARIABLES.flatMap((name) => (variables[name] ? `export ${name}=${shellWord(variables[name])}` : [])),
    // An agent that could not be started again is not stopped.
    ...(isLocked
      ? [`refusal=$("$agent" backup --phrase${home} 2>&1 > /dev/null < /dev/null) || ${FAIL_WITH_REFUSAL}`]
      : []),
    `"$agent" down${home} > /dev/null < /dev/null`,
    `exec "$agent" up ${[service ? '--service' : '--detach', ...args, ...(output.json ? ['--json'] : [])].map(shellWord).join(' ')}`,
  ]
  const printed = (await ssh(output, destination, 'sh -s', `${script.join('\n')}\n`)).trimEnd()
  output.result(output.json ? jsonObjectSchema.parse(JSON.parse(printed.split('\n').at(-1) ?? '')) : null, printed)
}

async function askForPassphraseOf(destination: string): Promise<string> {
  if (process.stdin.isTTY) return askSecret(`Passphrase of the home on ${destination}: `)
  const advice = 'Give it in AGENT_PASSPHRASE. The agent there was left as it is.'
  throw new AgentError('locked', `A passphrase protects the home on ${destination}. ${advice}`)
}

async function pack(): Promise<Buffer> {
  const folder = await mkdtemp(join(tmpdir(), 'logos-agent-'))
  try {
    await promisify(execFile)('npm', ['pack', '--ignore-scripts', '--pack-destination', folder], {
      cwd: packagePath(''),
    })
    return await readFile(join(folder, `logos-agent-${VERSION}.tgz`))
  } finally {
    await rm(folder, { recursive: true })
  }
}

async function ssh(output: Output, destination: string, command: string, input: string | Buffer): Promise<string> {
  const child = spawn('ssh', ['--', destination, command])
  child.stdin.on('error', () => {}).end(input)
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')])
  if (code !== 0)
    throw new AgentError('unavailable', `The deployment to ${destination} failed. ${stderr}${stdout}`.trim())
  if (stderr.trim()) output.note(stderr.trim())
  return stdout
}
