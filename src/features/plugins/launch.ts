// How the process of a script or of a wrapped command is started: in the sandbox, or by the rules for having none.
import { dirname } from 'node:path'
import { entryPath } from '../../base/package.ts'
import { findProgram, nodeProgram } from '../../base/programs.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { LentFiles } from '../tasks/files/call-files.ts'
import type { PluginEnvironment } from './plugin.ts'
import { findSandbox, inSandbox, type Launch, withoutSandbox } from './sandbox/bubblewrap.ts'
import { mayShow, realPaths, type View } from './sandbox/mounts.ts'
import { permissionFlags } from './sandbox/node-permissions.ts'
import { filesOfProgram, packagesFor } from './sandbox/software.ts'
import { digestOfSkill } from './skill-digest.ts'
import { type SkillFile, skillFoldersIn } from './skill-files.ts'

const CUT_OFF = 'It cannot be cut off from the network.'

export async function scriptLaunch(
  environment: PluginEnvironment,
  file: SkillFile,
  network: boolean,
  lent?: LentFiles,
): Promise<Launch> {
  const view = await viewOf(environment, file, lent)
  const runner = [`--max-old-space-size=${environment.limits().memoryMb}`, entryPath('skill-runner')]
  const sandbox = await findSandbox()
  if (sandbox.works) return inSandbox(sandbox, [nodeProgram(), ...runner, file.path], { ...view, network })
  if (!network) throw refusal(sandbox, CUT_OFF)
  const flags = await permissionFlags(view).catch((error: unknown) => {
    throw refusal(sandbox, messageOf(error))
  })
  return withoutSandbox([nodeProgram(), ...flags, ...runner, file.path], dirname(file.path))
}

export async function commandLaunch(
  environment: PluginEnvironment,
  file: SkillFile,
  { name, command: [programName = '', ...args] }: { name: string; command: string[] },
): Promise<Launch> {
  const cwd = dirname(file.path)
  const program = findProgram(programName, { cwd })
  if (!program) throw new AgentError('skill_failed', `It could not start: the program ${programName} was not found.`)
  const network = !environment.cutOff.has(file.label)
  const sandbox = await findSandbox()
  if (sandbox.works) {
    const view = await viewOf(environment, file)
    const software = [...view.software, ...filesOfProgram(program)]
    return inSandbox(sandbox, [program, ...args], { ...view, software, network })
  }
  if (!network) throw refusal(sandbox, CUT_OFF)
  const isAsLoaded = (await digestOfSkill(file).catch(() => undefined)) === file.sha256
  if (isAsLoaded && environment.privileges.isTrusted(name, file.sha256)) return withoutSandbox([program, ...args], cwd)
  const otherwise = `Or the owner can trust this file with all of those rights, by adding ${name} to the setting trusted_commands.`
  throw refusal(sandbox, "It would have all the rights of the agent's user.", otherwise)
}

async function viewOf(environment: PluginEnvironment, file: SkillFile, lent?: LentFiles): Promise<View> {
  const own = dirname(file.path)
  const hidden = [environment.core.home, ...(file.hasOwnFolder ? [] : await skillFoldersIn(own))]
  if (!realPaths([own]).every((path) => mayShow(path, { own, hidden }))) {
    throw new AgentError('forbidden', `Its folder ${own} is a home. Keep skills in a folder of their own.`)
  }
  return {
    own,
    lent: lent?.folder,
    software: packagesFor(own),
    readable: [file.path, ...environment.sharedFolders(), ...(lent?.files.map(({ path }) => dirname(path)) ?? [])],
    writable: lent?.outputFolder ? [lent.outputFolder] : [],
    hidden,
    scratchMb: environment.limits().memoryMb,
  }
}

function refusal({ problem, mend }: { problem: string; mend: string }, danger: string, otherwise = ''): AgentError {
  return new AgentError(
    'forbidden',
    `It does not run without a sandbox. ${danger} ${problem} ${mend} ${otherwise}`.trim(),
  )
}
