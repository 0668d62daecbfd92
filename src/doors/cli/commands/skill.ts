import { mkdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { Command } from 'commander'
import { AgentError, hasCode } from '../../../base/values/errors.ts'
import { isObject, type Json } from '../../../base/values/json.ts'
import type { SkillDescription } from '../../../core/gate/registry.ts'
import type { SkillLog } from '../../../features/plugins/skill-logs.ts'
import { templateOf } from '../../../features/plugins/template.ts'
import { examples, Invocation, readArguments } from '../invocation.ts'
import { type FileFlags, fileOption, type NamedPaths, pathsOf } from './task-files.ts'

export function registerSkill(program: Command): void {
  const skill = program
    .command('skill')
    .description('write, try out and debug skills of your own')
    .addHelpText(
      'after',
      examples(
        'agent skill new text.shout',
        `agent skill test text.shout '{"text":"hi"}'`,
        'agent skill logs text.shout',
      ),
    )

  skill
    .command('new')
    .description('make a working skill, in a folder of its own in the skills folder')
    .argument('<name>', 'such as text.shout')
    .option('--command', 'wrap a command, in place of a script')
    .action((name: string, options: { command?: boolean }, command: Command) =>
      createSkill(new Invocation(command), name.trim().toLowerCase(), options.command ? 'command' : 'script'),
    )

  skill
    .command('test')
    .description('load a skill afresh, run it once, and show all that it prints or throws')
    .argument('<name>')
    .argument('[params]', 'JSON, @FILE, or @- for standard input')
    .addOption(fileOption('give it this file; repeat it for more'))
    .option('--output <dir>', 'save the files that it makes in this folder')
    .action(async (name: string, params: string | undefined, options: FileFlags, command: Command) =>
      testSkill(new Invocation(command), name, await readArguments(params), pathsOf(options)),
    )

  skill
    .command('logs')
    .description('print what a skill printed, and its stack traces')
    .argument('<name>', 'its name, or its file in the skills folder')
    .option('-n, --lines <count>', 'how many of the last lines', '100')
    .action(async (name: string, options: { lines: string }, command: Command) => {
      const invocation = new Invocation(command)
      const log = await invocation.result<SkillLog>('meta.skill_logs', { skill: name, limit: options.lines })
      invocation.output.result(log, log.lines.map(({ at, text }) => `${at} ${text}`).join('\n'))
    })
}

async function createSkill(invocation: Invocation, name: string, kind: 'script' | 'command'): Promise<void> {
  const { main, files } = templateOf(name, kind)
  const taken = await invocation.result<SkillDescription[]>('meta.skills')
  if (taken.some((skill) => skill.name === name)) {
    throw new AgentError('conflict', `A skill named ${name} exists already. Choose another name.`)
  }
  const { settings } = await invocation.result<{ settings: { key: string; value: Json }[] }>('meta.settings')
  const configured = settings.find(({ key }) => key === 'skills_dir')?.value
  const folder = join(typeof configured === 'string' ? configured : join(invocation.home, 'skills'), name)
  await mkdir(folder).catch((error: unknown) => {
    throw hasCode(error, 'EEXIST')
      ? new AgentError('conflict', `${folder} exists already. Choose another name.`)
      : error
  })
  for (const [file, text] of Object.entries(files)) await writeFile(join(folder, file), text)
  await invocation.result('meta.reload')
  const file = join(folder, main)
  invocation.output.result({ name, folder, file }, `Made ${file}\nTry it: agent skill test ${name} '{"text":"hello"}'`)
}

async function testSkill(invocation: Invocation, name: string, given: Json, paths: NamedPaths): Promise<void> {
  const { output } = invocation
  // A file that was saved a moment ago has no log yet.
  const earlier = await invocation.result<SkillLog>('meta.skill_logs', { skill: name, limit: 1 }).catch((error) => {
    if (!hasCode(error, 'not_found')) throw error
  })
  await invocation.result('meta.reload')
  let after = earlier?.lines[0]?.id ?? 0
  const showLog = async (): Promise<void> => {
    const { lines } = await invocation.result<SkillLog>('meta.skill_logs', { skill: name, after, limit: 1000 })
    for (const { text } of lines) output.note(text)
    after = lines.at(-1)?.id ?? after
  }
  // This also refuses the name of a built-in skill, which a test must not run.
  await showLog()
  const onChunk = (chunk: Json): void => output.note(`streamed: ${JSON.stringify(chunk)}`)
  const { files, output: output_dir, handedPaths } = paths
  const params = isObject(given) ? { ...given, ...(files && { files }), ...(output_dir && { output_dir }) } : given
  const reply = await invocation.call(name, params, { onChunk, handedPaths })
  await showLog()
  output.reply(reply)
}
