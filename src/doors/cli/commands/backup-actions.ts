import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { readConfiguration } from '../../../agent/flags.ts'
import { openHome } from '../../../agent/home.ts'
import { isoTime, systemClock } from '../../../base/async/clock.ts'
import { encryptionOf } from '../../../base/identity/home-keys.ts'
import { Identity, parsePhrase } from '../../../base/identity/identity.ts'
import { assertDecoded, readPhraseFile } from '../../../base/identity/phrase-file.ts'
import { homeFiles } from '../../../base/store/home.ts'
import { Store } from '../../../base/store/store.ts'
import { decodeText } from '../../../base/values/decode.ts'
import { AgentError, hasCode } from '../../../base/values/errors.ts'
import { silentLog } from '../../../base/values/log.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { formatBytes } from '../../../base/values/size.ts'
import { withUnits } from '../../../base/values/with-units.ts'
import { stopCore } from '../../../core/gate/core.ts'
import { writeBackup } from '../../../features/backup/backup.ts'
import { foldersLeftOut } from '../../../features/backup/left-out.ts'
import {
  assertEmpty,
  type Restored,
  type RestoreOptions,
  restoreBackup,
  restoreHome,
} from '../../../features/backup/restore.ts'
import { ControlClient } from '../../control/client.ts'
import { formatValue } from '../format.ts'
import type { Invocation } from '../invocation.ts'
import { askNewPassphrase, homePassphrase, passphraseToStart, readPassphraseFile } from '../passphrases.ts'
import { askSecret } from '../secret-prompt.ts'

export type BackupFlags = { phrase?: boolean; passphraseFile?: string; files?: boolean; force?: boolean }

export async function showPhrase({ home, output }: Invocation, file: string | undefined): Promise<void> {
  if (file !== undefined) throw new AgentError('invalid_argument', 'Give a file or --phrase, not both.')
  const path = phraseFileOf(home)
  const identity = new Identity(await readPhraseFile(path, await homePassphrase(home)))
  output.note('Whoever has these words has the money and the files. Write them down, and keep them offline.')
  output.result({ address: identity.address, phrase: identity.phrase() }, identity.phrase())
}

export async function backUp(
  { home, output }: Invocation,
  file: string | undefined,
  flags: BackupFlags,
): Promise<void> {
  phraseFileOf(home)
  const path = resolve(file ?? `agent-backup-${isoTime(Date.now()).replace(/[-:]|\.\d+/g, '')}.age`)
  if (existsSync(path) && !flags.force) {
    throw new AgentError('conflict', `${path} exists already. Name another file, or pass --force to replace it.`)
  }
  const passphrase = await newPassphrase(flags)
  const report = await writeBackup({
    home,
    path,
    passphrase,
    withFiles: flags.files,
    snapshot: (target) => snapshot(home, target, passphrase),
    onProgress: (progress) => output.progress(progress),
  })
  for (const warning of report.warnings) output.note(`warning: ${warning}`)
  output.result(report, `Wrote ${formatBytes(report.size)} to ${path}\nKeep it on another machine.`)
}

export async function restoreAgent(
  { home, output }: Invocation,
  file: string | undefined,
  flags: BackupFlags,
  upFlags: Record<string, string | undefined>,
): Promise<void> {
  if ((file === undefined) === !flags.phrase) {
    throw new AgentError('invalid_argument', 'Give either a backup file, or --phrase to be asked for the 24 words.')
  }
  assertEmpty(home)
  const { address, network, role, moved, authority } =
    file === undefined
      ? await restorePhrase(home, upFlags)
      : await restoreFile(
          { home, path: resolve(file), onProgress: (progress) => output.progress(progress) },
          flags,
          upFlags.passphrase,
        )
  const lines = [`Restored ${address} on the ${network} network in ${home}`]
  for (const { name, from, to } of moved) lines.push(`${name} was ${from}, and is now ${to}`)
  if (Object.values(authority).some((value) => value !== undefined)) {
    lines.push('These are as they were at the backup. If one has changed since, give it to `agent up`:')
    lines.push(formatValue(withUnits(authority)))
  }
  if (role === 'agent')
    lines.push('Make sure that the old agent is stopped for good, then run `agent up` on this home.')
  if (file === undefined) {
    lines.push("That start gets the files and settings from a keeper, so have one running, such as the owner's device.")
    lines.push('Give `agent up` the owner with --owner and, if the agent had no keeper, the limits.')
  }
  output.result({ address, network, home, moved, settings: authority }, lines.join('\n'))
}

async function restorePhrase(home: string, upFlags: Record<string, string | undefined>): Promise<Restored> {
  const { network, connection, passphrase: given } = readConfiguration(process.env, upFlags)
  const phrase = parsePhrase(
    process.stdin.isTTY
      ? await askSecret('The 24 words, on one line: ')
      : decodeText(await buffer(process.stdin), 'The phrase'),
  )
  const passphrase = await passphraseToStart(home, given, { isOnLogos: network === 'logos' })
  return restoreHome({ home, from: 'phrase', homePassphrase: async () => passphrase }, async (draft) => {
    const options = { role: 'agent', network, connection, phrase, passphrase, log: silentLog } as const
    await stopCore((await openHome({ ...options, home: draft })).core)
    return undefined
  })
}

/** A running agent holds its database, so it is asked for the copy. A stopped one's passphrase may be the backup's. */
async function snapshot(home: string, path: string, backupPassphrase: string): Promise<string[] | undefined> {
  const client = await ControlClient.find(home)
  if (client) {
    const reply = await client.request('snapshot', path).finally(() => client.close())
    return (resultOf(reply) as string[] | null) ?? undefined
  }
  const encryption = await encryptionOf(home, (await homePassphrase(home)) ?? backupPassphrase).catch((error) => {
    if (!hasCode(error, 'locked')) throw error
    throw new AgentError(
      'locked',
      `The agent is stopped, so a backup needs the passphrase of ${home}. Give it in AGENT_PASSPHRASE.`,
    )
  })
  const store = new Store(homeFiles(home).database, systemClock, encryption)
  try {
    store.snapshot(path)
    return foldersLeftOut(home, store)
  } finally {
    store.close()
  }
}

async function restoreFile(
  options: Omit<RestoreOptions, 'passphrase'>,
  { passphraseFile }: BackupFlags,
  givenForHome: string | undefined,
): Promise<Restored> {
  const bytes = passphraseFile ? await readPassphraseFile(passphraseFile) : undefined
  // Release 0.1.0 took a passphrase file of any encoding for UTF-8, and the backups that it made so must still open.
  const passphrase = required(bytes?.toString() ?? (await givenPassphrase({ isNew: false })))
  try {
    return await restoreBackup({
      ...options,
      passphrase,
      homePassphrase: async (draft) => (await homePassphrase(draft, givenForHome)) ?? passphrase,
    })
  } catch (error) {
    // If the file's encoding is why the passphrase fails, this throws the error that says so.
    if (bytes && hasCode(error, 'locked')) decodeText(bytes, String(passphraseFile))
    throw error
  }
}

async function newPassphrase({ passphraseFile }: BackupFlags): Promise<string> {
  const passphrase = required(
    passphraseFile
      ? decodeText(await readPassphraseFile(passphraseFile), passphraseFile)
      : await givenPassphrase({ isNew: true }),
  )
  assertDecoded(passphrase)
  return passphrase
}

/** From the environment, or else from the terminal. */
async function givenPassphrase({ isNew }: { isNew: boolean }): Promise<string | undefined> {
  const fromEnvironment = process.env.AGENT_BACKUP_PASSPHRASE || process.env.AGENT_PASSPHRASE
  if (fromEnvironment || !process.stdin.isTTY) return fromEnvironment
  return (isNew ? askNewPassphrase : askSecret)('Passphrase of the backup: ')
}

function required(given: string | undefined): string {
  // Trimmed from every source, so that one saved by an editor equals one that is typed.
  const passphrase = given?.trim()
  if (passphrase) return passphrase
  throw new AgentError(
    'invalid_argument',
    `A backup needs a passphrase${given === undefined ? '' : ', and the one given is empty'}. Set AGENT_BACKUP_PASSPHRASE, or pass --passphrase-file.`,
  )
}

function phraseFileOf(home: string): string {
  const { phrase } = homeFiles(home)
  if (existsSync(phrase)) return phrase
  throw new AgentError('not_found', `${home} holds no agent. Pass its folder with --home.`)
}
