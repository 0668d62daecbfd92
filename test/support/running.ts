import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { openOwner } from '../../src/agent/owner.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import { ControlClient } from '../../src/doors/control/client.ts'

/** Calls over the control socket of a running agent, which costs no process for each call. */
export async function connectTo(home: string) {
  const client = await ControlClient.connect(home)
  onTestFinished(() => client.close())
  return {
    reply: (skill, params = {}) => client.call(skill, params),
    call: async (skill, params = {}) => resultOf(await client.call(skill, params)),
  }
}

/** An owner's device in the test's process, on the local network of a `testMachine`. */
export async function ownerOn(machine) {
  const connection = { localDir: machine.env.AGENT_LOCAL_DIR }
  const owner = await openOwner({ home: join(machine.dir, 'owner'), connection, log: silentLog })
  onTestFinished(() => owner.close())
  return owner
}

/** The most memory that the process has held at any moment. */
export function peakMemoryBytes(pid: number) {
  return 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1])
}

/** How long the process's main thread has run, which a busy machine changes little. */
export function busyMs(pid: number) {
  return Number.parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8'), 10) / 1e6
}

export function folderBytes(folder: string) {
  const sizeOf = (name) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0
  return readdirSync(folder, { recursive: true }).reduce((sum, name) => sum + sizeOf(name), 0)
}
