import { SECOND_MS, systemClock, within } from '../../../base/async/clock.ts'
import type { Connection } from '../../../base/store/home.ts'
import { messageOf } from '../../../base/values/errors.ts'
import type { Finding } from '../../../core/gate/core.ts'
import { releaseFindings } from '../operations/going-live.ts'
import { HostProgram } from './host-program.ts'
import { daemonFiles, findDaemon, findSupervisor, stockModules } from './logoscore.ts'

const check = 'host'
const LIST_WAIT_MS = 10 * SECOND_MS
const RESTART = 'Run `agent down`, then `agent up --detach`.'

/** The state of the home's daemon, or what `agent up --network logos` lacks to start one. */
export async function logoscoreFindings(home: string, connection: Connection): Promise<Finding[]> {
  let program: HostProgram
  try {
    program = await HostProgram.find(home, connection)
  } catch (error) {
    return [{ check, state: 'warning', detail: messageOf(error), mend: 'Run `agent up --logoscore PROGRAM`.' }]
  }
  const daemon = findDaemon(home)
  if (!daemon) return stoppedFindings(program, connection)
  const subject = `${program.name} (process ${daemon.pid})`
  if (daemon.state === 'suspended')
    return [{ check, state: 'failed', detail: `${subject} is suspended.`, mend: RESTART }]

  const loaded = await within(systemClock, LIST_WAIT_MS, program.loadedModules(), 'It is silent.').catch(
    () => undefined,
  )
  if (!loaded?.size) return [{ check, state: 'failed', detail: `${subject} does not answer.`, mend: RESTART }]
  const faults = [...stockModules(connection), 'agent']
    .filter((name) => !loaded.has(name))
    .map((name) => ({ detail: `${name} is not running.`, mend: '`agent logs --host` says why it ended.' }))
  if (findSupervisor(home)?.state !== 'running') {
    faults.push({ detail: 'The process that keeps its log and reloads its modules is not running.', mend: RESTART })
  }
  return [
    { check, state: 'ok', detail: `${subject} answers, and logs to ${daemonFiles(home).log}.` },
    ...faults.map((fault): Finding => ({ check, state: 'failed', ...fault })),
    ...releaseFindings(loaded),
  ]
}

/** Only warnings, as the module may be running in a host that we did not start. */
function stoppedFindings(program: HostProgram, connection: Connection): Finding[] {
  const stopped = { detail: `${program.path} is not running for this home.`, mend: 'Run `agent up`.' }
  const missing = stockModules(connection)
    .filter((name) => !program.hasModule(name))
    .map((name) => ({ detail: `${name} is not installed.`, mend: program.installAdvice(name) }))
  return [stopped, ...missing].map((finding) => ({ check, state: 'warning', ...finding }))
}
