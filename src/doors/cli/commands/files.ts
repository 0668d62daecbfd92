import type { Command } from 'commander'
import { examples, Invocation } from '../invocation.ts'
import { get, list, put, remove, share } from './file-actions.ts'

const AT = 'with a label: its version as of this date, such as 2030-01-31 or "2030-01-31 09:00"'
const KEEP = 'delete all versions but these: a number, or such as last=3,daily=7,weekly=4,monthly=12'

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value]

/** The options that `agent put` and `agent owner put` share. */
export function withPutOptions(command: Command): Command {
  return command
    .option('--label <text>', 'a private name, which its versions share (default: the name of the file or folder)')
    .option('--exclude <pattern>', 'leave this out of a folder, as in .gitignore; may be repeated', repeated)
    .option('--exclude-from <file>', 'read such patterns from a file; may be repeated', repeated)
    .option('--keep <rule>', `afterwards, ${KEEP}`)
}

export function registerFiles(program: Command): void {
  withPutOptions(program.command('put'))
    .description('encrypt files or folders and keep them in the vault; prints the address of each')
    .argument('<paths...>', 'files or folders, or - for standard input')
    .addHelpText(
      'after',
      examples(
        'agent put report.pdf scan.png',
        'agent put ~/work --label work --exclude node_modules --keep daily=7,monthly=12',
        'pg_dump shop | agent put - --label shop.sql',
      ),
    )
    .action((paths: string[], options, command: Command) => put(new Invocation(command), paths, options))

  program
    .command('get')
    .description('decrypt stored or shared files or folders')
    .usage('[options] <name...> [target]')
    .argument('<names...>', 'addresses or labels, and last where to write: a file, a folder, or - for standard output')
    .option('--at <date>', AT)
    .option('--path <path>', 'only this file or folder of a stored folder')
    .option('-f, --force', 'replace files that differ; a file that you name as the target is always replaced')
    .addHelpText(
      'after',
      examples(
        'agent get zDvZRwz… report.pdf',
        'agent get work restored --at 2030-01-31 --path notes/plan.md',
        'agent get shop.sql - | psql shop',
      ),
    )
    .action((names: string[], options, command: Command) => get(new Invocation(command), names, options))

  program
    .command('files')
    .description('list the vault, newest first')
    .argument('[name]', 'a label, to list its versions; with --search, the one folder to look in')
    .option('--search <text>', 'find labels, and paths in folders, that hold this text')
    .option('--at <date>', 'with a label or --search: only the versions up to this date')
    .option('--all', 'list everything, not only the first page')
    .addHelpText('after', examples('agent files', 'agent files work', 'agent files --search invoice'))
    .action((name: string | undefined, options, command: Command) => list(new Invocation(command), name, options))

  program
    .command('share')
    .description('let someone download a file or a folder; this cannot be taken back')
    .argument('<name>', 'an address or a label')
    .argument('<recipient>', 'a contact, an address or a group')
    .option('--at <date>', AT)
    .option('--path <path>', 'only this file or folder of a stored folder')
    .addHelpText('after', examples('agent share report.pdf Ada', 'agent share photos Ada --path 2030/holiday'))
    .action((name: string, recipient: string, options, command: Command) =>
      share(new Invocation(command), name, recipient, options),
    )

  program
    .command('rm')
    .description('delete files, or versions of folders, from the vault')
    .argument('<names...>', 'addresses or labels')
    .option('--keep <rule>', KEEP)
    .option('--all', 'delete every version with the label')
    .addHelpText('after', examples('agent rm zDvZRwz…', 'agent rm work --keep 10', 'agent rm work --all'))
    .action((names: string[], options, command: Command) => remove(new Invocation(command), names, options))
}
