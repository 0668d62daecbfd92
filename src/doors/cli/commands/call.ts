import type { Command } from 'commander'
import { AgentError } from '../../../base/values/errors.ts'
import type { SkillDescription } from '../../../core/gate/registry.ts'
import { formatResult, formatTable } from '../format.ts'
import { examples, Invocation, runCall } from '../invocation.ts'

export function registerCall(program: Command): void {
  program
    .command('call')
    .description('run a skill to its end, or until it is held for the owner')
    .argument('<skill>', 'a name from `agent skills`')
    .argument('[params]', 'JSON, @FILE, or @- for standard input')
    .option('--key <key>', 'a repeat with this key returns the first outcome, and runs nothing twice')
    .addHelpText(
      'after',
      examples(
        'agent call wallet.balance',
        `agent call wallet.send '{"recipient":"logos1…","amount":"1.5 LEZ"}'`,
        'agent call storage.upload @note.json --json',
      ),
    )
    .action((skill: string, params: string | undefined, { key }: { key?: string }, command: Command) =>
      runCall(new Invocation(command), skill, params, key),
    )

  program
    .command('skills')
    .description('list the skills, or show the parameters of one')
    .argument('[skill]')
    .addHelpText('after', examples('agent skills', 'agent skills wallet.send'))
    .action(async (name: string | undefined, _: unknown, command: Command) => {
      const invocation = new Invocation(command)
      const skills = await invocation.result<SkillDescription[]>('meta.skills')
      if (name === undefined) {
        const rows = skills.map((skill) => [skill.name, skill.description])
        return invocation.output.result(skills, formatTable(['skill', 'description'], rows))
      }
      const skill = skills.find((candidate) => candidate.name === name.trim().toLowerCase())
      if (!skill) throw new AgentError('unknown_skill', `There is no skill "${name}". See \`agent skills\`.`)
      const rows = skill.params.map((param) => [param.name, param.required ? 'yes' : 'no', param.description])
      const params = rows.length > 0 ? formatTable(['parameter', 'required', 'description'], rows) : 'No parameters.'
      invocation.output.result(skill, `${skill.description}\n\n${params}`)
    })

  program
    .command('configure')
    .description('list the settings, or change one; a change that loosens one waits for the owner')
    .argument('[key]')
    .argument('[value]')
    .addHelpText(
      'after',
      examples('agent configure', 'agent configure per_tx_limit 20LEZ', 'agent configure paused true'),
    )
    .action(async (key: string | undefined, value: string | undefined, _: unknown, command: Command) => {
      const invocation = new Invocation(command)
      const call =
        key === undefined ? invocation.call('meta.settings') : invocation.call('meta.configure', { key, value })
      invocation.output.reply(await call, (result) => formatResult('meta.settings', result))
    })
}
