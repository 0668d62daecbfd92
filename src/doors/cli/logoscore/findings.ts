import type { Connection } from '../../../base/store/home.ts'
import { messageOf } from '../../../base/values/errors.ts'
import type { Finding } from '../../../core/gate/core.ts'
import { daemonFiles, daemonPid, findLogoscore, findModule, stockModules } from './logoscore.ts'

/** What `agent up --network logos` needs. Only warnings, as the module may be running in a host that we did not start. */
export async function logoscoreFindings(home: string, connection: Connection): Promise<Finding[]> {
  const check = 'host'
  const pid = await daemonPid(home)
  if (pid !== undefined) {
    return [{ check, state: 'ok', detail: `logoscore runs as process ${pid}, and logs to ${daemonFiles(home).log}.` }]
  }
  try {
    const stopped = {
      check,
      detail: `${findLogoscore(connection)} is not running for this home.`,
      mend: 'Run `agent up`.',
    }
    const missing = stockModules(connection)
      .filter((name) => !findModule(name, home, connection))
      .map((name) => ({ check, detail: `${name} is not installed.`, mend: 'Give its parent folder to --modules-dir.' }))
    return [stopped, ...missing].map((finding) => ({ ...finding, state: 'warning' }))
  } catch (error) {
    return [{ check, state: 'warning', detail: messageOf(error), mend: 'Run `agent up --logoscore PROGRAM`.' }]
  }
}
