import { Command, CommanderError } from 'commander'
import { VERSION } from '../../../base/package.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { examples } from '../invocation.ts'
import { Output } from '../output.ts'
import { registerBackup } from './backup.ts'
import { registerCall } from './call.ts'
import { registerContacts } from './contacts.ts'
import { registerDemo } from './demo.ts'
import { registerFiles } from './files.ts'
import { registerGateway } from './gateway.ts'
import { registerInstall } from './install.ts'
import { registerOperations } from './operations.ts'
import { registerOwner } from './owner.ts'
import { registerPassphrase } from './passphrase.ts'
import { registerSkill } from './skill.ts'
import { refuseRepeatedFlags, whereCommandIs } from './slips.ts'
import { registerTab } from './tab.ts'
import { registerTask } from './task.ts'
import { registerUp } from './up.ts'
import { registerWalletCommands } from './wallet.ts'

export function createProgram(): Command {
  const program = new Command('agent')
    .description('An autonomous agent for Logos, with its own wallet, vault and address.')
    .version(VERSION)
    .option('--home <dir>', 'the home to use (AGENT_HOME; default ~/.logos-agent/agent, or owner for `agent owner`)')
    .option('--json', 'print one JSON value on stdout, and all else on stderr')
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError() {} })
    .exitOverride()
    .addHelpText(
      'after',
      examples(
        'agent up --detach --fund 1000LEZ --per-tx-limit 50LEZ',
        'agent owner pair CODE',
        `agent call storage.upload '{"label":"note","data":"hello"}'`,
      ),
    )
  for (const register of [
    registerUp,
    registerCall,
    registerSkill,
    registerOwner,
    registerWalletCommands,
    registerContacts,
    registerFiles,
    registerTask,
    registerTab,
    registerGateway,
    registerBackup,
    registerPassphrase,
    registerInstall,
    registerOperations,
    registerDemo,
  ])
    register(program)
  refuseRepeatedFlags(program)
  return program
}

export async function runProgram(argv: string[]): Promise<void> {
  const program = createProgram()
  try {
    await program.parseAsync(argv)
  } catch (error) {
    const output = new Output(argv.includes('--json'))
    if (!(error instanceof CommanderError)) output.failure(error)
    else if (error.exitCode === 0 || error.code === 'commander.help') process.exitCode = error.exitCode
    else output.failure(new AgentError('invalid_argument', describeMistake(program, error)))
  }
}

function describeMistake(program: Command, { code, message }: CommanderError): string {
  const text = message.replace(/^error: /, '')
  const place = code === 'commander.unknownCommand' && whereCommandIs(program, /'(.*?)'/.exec(text)?.[1] ?? '')
  return place ? `${text.split('\n')[0]}\n${place}` : `${text}\nSee \`agent --help\`.`
}
