import { execFile } from 'node:child_process'
import { delimiter, dirname } from 'node:path'
import { promisify } from 'node:util'
import { SECOND_MS } from '../../../base/async/clock.ts'
import { findProgram, nodeProgram, searchPath } from '../../../base/programs.ts'
import { messageOf } from '../../../base/values/errors.ts'
import { mountArguments, SCRATCH, trialArguments, type View } from './mounts.ts'
import { ISOLATION } from './running.ts'

/** How to start a process. It gets no variable but those in `env`. */
export type Launch = { command: string[]; cwd: string; env: Record<string, string> }

/** The program that makes sandboxes, or why there can be none and how to mend that. */
export type Sandbox = { works: true; program: string } | { works: false; problem: string; mend: string }

const TRIAL_MS = 30 * SECOND_MS
const INSTALL = 'Install bubblewrap 0.8 or newer, as with `sudo apt-get install bubblewrap`.'
const ALLOW =
  'It needs bubblewrap 0.8 or newer, and a system that allows user namespaces: see "Without the sandbox" in ' +
  'docs/guides/selling.md.'

const proven = new Set<string>()

/** Tries bubblewrap out. A failure is not remembered, so that mending it needs no restart. */
export async function findSandbox(): Promise<Sandbox> {
  const program = findProgram('bwrap')
  if (!program) return { works: false, problem: 'The sandbox (bubblewrap) is not installed.', mend: INSTALL }
  if (proven.has(program)) return { works: true, program }
  try {
    const trial = [...ISOLATION, ...trialArguments(), '--', nodeProgram(), '--version']
    await promisify(execFile)(program, trial, { env: {}, timeout: TRIAL_MS })
    proven.add(program)
    return { works: true, program }
  } catch (error) {
    const cause = messageOf(error).trim().split('\n').at(-1)?.slice(0, 300)
    return { works: false, problem: `The sandbox (bubblewrap) does not work here: "${cause}".`, mend: ALLOW }
  }
}

/** How to run `command` so that it sees only `view`, and no other process. */
export async function inSandbox(
  { program }: { program: string },
  command: readonly string[],
  view: View & { network: boolean },
): Promise<Launch> {
  const network = view.network ? ['--share-net'] : []
  const mounts = await mountArguments(view)
  return {
    command: [program, ...ISOLATION, ...network, ...mounts, '--chdir', view.own ?? SCRATCH, '--', ...command],
    cwd: '/',
    env: { PATH: searchPath() + delimiter + dirname(nodeProgram()), LANG: 'C.UTF-8', HOME: SCRATCH, TMPDIR: SCRATCH },
  }
}

export function withoutSandbox(command: string[], cwd: string): Launch {
  return { command, cwd, env: { PATH: searchPath(), LANG: 'C.UTF-8' } }
}
