import type { Command } from 'commander'
import { examples, Invocation } from '../invocation.ts'
import type { PassphraseFlags } from './passphrase-actions.ts'

export function registerPassphrase(program: Command): void {
  program
    .command('passphrase')
    .description('set, change or remove the passphrase that encrypts a home')
    .option('--new-passphrase-file <file>', 'holds the new passphrase (or set AGENT_NEW_PASSPHRASE)')
    .option('--remove', 'decrypt the home, and keep it without a passphrase')
    .addHelpText(
      'after',
      examples('agent passphrase', 'agent passphrase --home ~/.logos-agent/owner', 'agent passphrase --remove'),
    )
    .action(async (flags: PassphraseFlags, command: Command) => {
      await (await import('./passphrase-actions.ts')).setPassphrase(new Invocation(command), flags)
    })
}
