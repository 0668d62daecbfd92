import { readdirSync, readFileSync } from 'node:fs'
import { onTestFinished } from 'vitest'
import { launchModuleHost } from '../../scripts/module-host.ts'
import { tempDir } from './core.ts'
import { testMachine } from './processes.ts'

export { stageRuntime, TEST_HOST } from '../../scripts/module-host.ts'

export function childrenOf(pid: number): number[] {
  return readdirSync(`/proc/${pid}/task`)
    .flatMap((task) => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').match(/\d+/g) ?? [])
    .map(Number)
}

/** The Qt test host, on a machine of its own, until the test ends. */
export function startModuleHost({ env = {}, modulesDir = undefined, dir = tempDir() } = {}) {
  return launchModuleHost({ dir, modulesDir, env: { ...testMachine().env, ...env }, atEnd: onTestFinished })
}
