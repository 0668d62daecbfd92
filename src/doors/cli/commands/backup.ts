import type { Command } from 'commander'
import { FLAGS } from '../../../agent/flags.ts'
import { examples, Invocation } from '../invocation.ts'
import type { BackupFlags } from './backup-actions.ts'
import { addFlags, flagsOf } from './up.ts'

const PASSPHRASE_FILE = [
  '--passphrase-file <file>',
  "holds the backup's passphrase (or set AGENT_BACKUP_PASSPHRASE)",
] as const

export function registerBackup(program: Command): void {
  program
    .command('backup')
    .description('save the agent to one encrypted file, also while it runs; or show its recovery phrase')
    .argument('[file]', 'by default, a dated name in the current folder')
    .option(...PASSPHRASE_FILE)
    .option('--no-files', "leave out the vault's content and the files folder")
    .option('--force', 'replace the file if it exists')
    .option('--phrase', 'print the 24 recovery words, and write no file')
    .addHelpText(
      'after',
      examples(
        'agent backup --phrase',
        'agent backup /mnt/usb/agent.age',
        'agent backup nightly.age --force --passphrase-file ~/.pass',
      ),
    )
    .action(async (file: string | undefined, flags: BackupFlags, command: Command) => {
      const { backUp, showPhrase } = await import('./backup-actions.ts')
      await (flags.phrase ? showPhrase(new Invocation(command), file) : backUp(new Invocation(command), file, flags))
    })

  const restore = program
    .command('restore')
    .description('make a new home from a backup, or from the recovery phrase and the network')
    .argument('[file]', 'from `agent backup`')
    .option(...PASSPHRASE_FILE)
    .option('--phrase', 'ask for the 24 recovery words, or read them from standard input')
    .addHelpText(
      'after',
      examples('agent restore /mnt/usb/agent.age', 'agent restore --phrase --network logos --home ./agent < words.txt'),
    )
    .action(async (file: string | undefined, flags: BackupFlags, command: Command) => {
      const { restoreAgent } = await import('./backup-actions.ts')
      await restoreAgent(new Invocation(command), file, flags, flagsOf(command))
    })
  addFlags(
    restore,
    FLAGS.filter(({ name }) => name === 'network' || name === 'passphrase').map((flag) => ({
      ...flag,
      description: flag.name === 'network' ? `with --phrase: ${flag.description}` : "the home's passphrase",
    })),
  )
}
