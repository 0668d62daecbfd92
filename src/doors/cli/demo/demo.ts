import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import type { Output } from '../output.ts'
import { localStage } from './stage.ts'
import { USE_CASES, type UseCase } from './use-cases.ts'

type Outcome = { name: string; ok: boolean; seconds: number; error?: string }

/** Plays the named use cases, or all, and fails the command if one fails. */
export async function runDemo(output: Output, names: string[]): Promise<void> {
  const chosen = names.length === 0 ? USE_CASES : names.map(useCaseNamed)
  output.note(
    'Each agent is a real process on a local network: play money, no proofs, and nothing leaves this machine.',
  )
  const outcomes: Outcome[] = []
  for (const useCase of chosen) outcomes.push(await play(useCase, output))
  const failed = outcomes.filter(({ ok }) => !ok).length
  if (failed > 0) process.exitCode = 1
  output.result(
    { ok: failed === 0, use_cases: outcomes },
    `\n${outcomes.length - failed} of ${outcomes.length} use cases worked.`,
  )
}

function useCaseNamed(name: string): UseCase {
  const found = USE_CASES.find((useCase) => useCase.name === name.trim().toLowerCase())
  if (found) return found
  throw new AgentError(
    'invalid_argument',
    `There is no use case "${name}". Choose from: ${USE_CASES.map((useCase) => useCase.name).join(', ')}.`,
  )
}

async function play({ name, title, play }: UseCase, output: Output): Promise<Outcome> {
  output.note(`\n${title}`)
  const startedMs = performance.now()
  const dir = await mkdtemp(join(tmpdir(), 'logos-demo-'))
  const stage = await localStage(dir, (text) => output.note(`  ok  ${text}`))
  const error = await play(stage).then(() => undefined, messageOf)
  await stage.close()
  if (error === undefined) await rm(dir, { recursive: true })
  else output.note(`  FAILED  ${error}\n  The agents' homes and logs are in ${dir}.`)
  return { name, ok: error === undefined, seconds: Math.round((performance.now() - startedMs) / 100) / 10, error }
}
