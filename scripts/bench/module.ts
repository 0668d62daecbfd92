import { mkdtempSync } from 'node:fs'
import { join } from 'node:path'
import type { JsonObject } from '../../src/base/values/json.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import { launchModuleHost, type ModuleHost, TEST_HOST } from '../module-host.ts'
import { type Call, type Lab, run } from './lab.ts'
import { figure, plainRow, type Row } from './measure.ts'

const WORK = '`meta.status` through the module'

/** Timed inside the Qt test host. */
export async function throughModule(lab: Lab): Promise<Row[]> {
  const { env } = await loadModule(lab, {})
  const time = async (): Promise<JsonObject> =>
    resultOf(JSON.parse((await run(TEST_HOST, ['time', 'agent', 'meta_status', '5000'], { env })).stdout)) as JsonObject
  await time()
  const { method_us } = await time()
  return [plainRow(WORK, figure(Number(method_us) / 1000, ' ms'))]
}

/** Calls an agent that runs as a module. `env` gives it `AGENT_HOME` and any other variables. */
export async function moduleDoor(lab: Lab, env: NodeJS.ProcessEnv): Promise<Call> {
  const host = await loadModule(lab, env)
  return async (skill, params = {}) => {
    const reply = await host.call('agent', 'invokeSkillJson', [skill, JSON.stringify(params)])
    return resultOf(JSON.parse(String(reply))) as JsonObject
  }
}

async function loadModule(lab: Lab, env: NodeJS.ProcessEnv): Promise<ModuleHost> {
  const host = await launchModuleHost({
    dir: mkdtempSync(join(lab.dir, 'host-')),
    env: { ...lab.env, AGENT_NETWORK: 'local', AGENT_HOME: '', ...env },
    atEnd: (stop) => lab.atEnd(stop),
  })
  await host.load('agent')
  resultOf(JSON.parse(String(await host.call('agent', 'startSessionJson'))))
  return host
}
