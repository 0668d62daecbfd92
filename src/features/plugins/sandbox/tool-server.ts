import { existsSync, statSync } from 'node:fs'
import { homedir, tmpdir } from 'node:os'
import { delimiter, dirname, isAbsolute, join, resolve } from 'node:path'
import { findProgram } from '../../../base/programs.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Core } from '../../../core/gate/core.ts'
import { ancestors } from '../../../core/gate/paths.ts'
import { findSandbox, inSandbox, type Launch } from './bubblewrap.ts'
import { mayShow, realPaths } from './mounts.ts'
import { filesOfProgram, packagesFor } from './software.ts'

export type ServerCommand = { command: string; args?: string[]; env?: Record<string, string>; trusted: boolean }

/** Enough for `npx` or `uvx` to install a server. */
const SCRATCH_MB = 1024

/**
 * How to start an MCP server. The owner wrote its entry, so it may use each absolute path in its arguments and
 * variables, and read the project that such a file belongs to. No home is ever among them.
 */
export async function toolServerLaunch(core: Core, server: ServerCommand): Promise<Launch> {
  const { args = [], env = {} } = server
  const program = findProgram(server.command, { path: env.PATH })
  if (!program) throw new AgentError('not_found', `The program ${server.command} was not found (ENOENT).`)
  const sandbox = await findSandbox()
  if (!sandbox.works) {
    if (server.trusted) return { command: [program, ...args], cwd: process.cwd(), env }
    const otherwise = 'Or give the server `"trusted": true`, to run it with all the rights of this user.'
    throw new AgentError('forbidden', `${sandbox.problem} ${sandbox.mend} ${otherwise}`)
  }
  const { PATH = '', ...variables } = env
  const named = pathsIn([...args.map((word) => word.replace(/^--[\w-]+=/, '')), ...Object.values(variables)])
  const hidden = [core.home, ...core.closedFolders.map((folder) => folder())]
  const closed = realPaths(named).find((path) => !mayShow(path, { hidden }))
  if (closed !== undefined) {
    throw new AgentError('forbidden', `${closed} is in a home or in the skills folder, which no MCP server may read.`)
  }
  const folders = realPaths(named.filter((path) => statSync(path).isFile())).map(dirname)
  const launch = await inSandbox(sandbox, [program, ...args], {
    software: [...filesOfProgram(program), ...pathsIn(PATH.split(delimiter)), ...folders.flatMap(packagesFor)],
    readable: folders.flatMap(projectAround),
    writable: named,
    hidden,
    scratchMb: SCRATCH_MB,
    network: true,
  })
  return { ...launch, env: { ...launch.env, ...env } }
}

/** The sandbox has a /dev of its own. */
function pathsIn(words: string[]): string[] {
  return words
    .filter((word) => isAbsolute(word) && !word.startsWith('/dev/') && existsSync(word))
    .map((path) => resolve(path))
}

/** The nearest project, or else the folder itself, but never one that all kinds of things are kept in. */
function projectAround(folder: string): string[] {
  const general = realPaths([homedir(), tmpdir(), '/etc', '/opt', '/run']).flatMap(ancestors)
  const candidates = ancestors(folder).filter((candidate) => !general.includes(candidate))
  const isProject = (candidate: string): boolean =>
    ['package.json', 'pyproject.toml'].some((name) => existsSync(join(candidate, name)))
  return [...candidates.filter(isProject), ...candidates].slice(0, 1)
}
