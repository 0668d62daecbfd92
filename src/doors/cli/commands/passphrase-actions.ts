import { changePassphrase } from '../../../agent/passphrase.ts'
import { decodeText } from '../../../base/values/decode.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { ControlClient } from '../../control/client.ts'
import type { Invocation } from '../invocation.ts'
import { askNewPassphrase, hasPassphrase, homePassphrase, readPassphraseFile } from '../passphrases.ts'

export type PassphraseFlags = { newPassphraseFile?: string; remove?: boolean }

export async function setPassphrase({ home, output }: Invocation, flags: PassphraseFlags): Promise<void> {
  if (flags.remove && flags.newPassphraseFile) {
    throw new AgentError('invalid_argument', 'Give a new passphrase or --remove, not both.')
  }
  const running = await ControlClient.find(home)
  running?.close()
  if (running) throw new AgentError('conflict', `${home} is in use. Stop it with \`agent down\`, then try again.`)
  const hadOne = await hasPassphrase(home)
  const current = await homePassphrase(home)
  const next = flags.remove ? undefined : await newPassphrase(flags)
  await changePassphrase(home, { current, next })

  const forPeople = flags.remove
    ? `${home} has no passphrase now. Unset AGENT_PASSPHRASE, or the next start encrypts it again.`
    : `${hadOne ? 'The passphrase is changed' : `${home} is encrypted now`}. If you forget the passphrase, only the recovery phrase opens the home.`
  output.result({ home, encrypted: !flags.remove }, forPeople)
}

async function newPassphrase({ newPassphraseFile: path }: PassphraseFlags): Promise<string> {
  // An editor adds a line end, and perhaps a byte order mark, that nobody would type.
  let passphrase = path ? decodeText(await readPassphraseFile(path), path).trim() : process.env.AGENT_NEW_PASSPHRASE
  if (!path && !passphrase && process.stdin.isTTY) passphrase = await askNewPassphrase('New passphrase: ')
  if (passphrase?.trim()) return passphrase
  const advice = 'Set AGENT_NEW_PASSPHRASE, or pass --new-passphrase-file. To have none, pass --remove.'
  throw new AgentError('invalid_argument', `The new passphrase is empty. ${advice}`)
}
