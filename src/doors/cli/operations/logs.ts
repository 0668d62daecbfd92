import { watch } from 'node:fs'
import { dirname } from 'node:path'
import { openLine } from '../../../agent/log-lines.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { readTextIfPresent } from '../../../base/store/files.ts'
import { homeFiles } from '../../../base/store/home.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { isObject, type JsonObject } from '../../../base/values/json.ts'
import { oneLine } from '../../../base/values/text.ts'
import type { Invocation } from '../invocation.ts'
import { logKeyOf } from '../log-key.ts'
import { daemonFiles } from '../logoscore/logoscore.ts'
import { homePassphrase } from '../passphrases.ts'

export async function showLog(
  { home, output }: Invocation,
  options: { lines: string; follow?: boolean; host?: boolean },
): Promise<void> {
  if (!/^\s*\d+\s*$/.test(options.lines)) throw new AgentError('invalid_argument', '--lines needs a whole number.')
  const key = await logKeyOf(home, await homePassphrase(home))
  const path = options.host ? daemonFiles(home).log : homeFiles(home).log
  const read = async (): Promise<string[] | undefined> => (await readTextIfPresent(path))?.split('\n').slice(0, -1)
  const recordOf = (line: string): JsonObject => parseRecord(key ? openLine(line, key) : line)
  const lines = await read()
  if (!lines)
    throw new AgentError('not_found', `There is no log at ${path}. Start an agent with \`agent up\`, or pass --home.`)
  const records = lines.slice(Math.max(0, lines.length - Number(options.lines))).map(recordOf)
  if (!options.follow) return output.result(records, records.map(formatRecord).join('\n'))

  const show = (record: JsonObject): void => output.result(record, formatRecord(record))
  records.forEach(show)
  let seen = lines.length
  const reading = new Lock()
  watch(dirname(path), (_, name) => {
    if (!name || !path.endsWith(name)) return
    void reading.run(async () => {
      const now = (await read()) ?? []
      // Fewer lines than before means that the log was rotated.
      now
        .slice(now.length < seen ? 0 : seen)
        .map(recordOf)
        .forEach(show)
      seen = now.length
    })
  })
}

function parseRecord(line: string): JsonObject {
  try {
    const record: unknown = JSON.parse(line)
    return isObject(record) ? record : { msg: line }
  } catch {
    return { msg: line }
  }
}

function formatRecord({ time = '', level = '', msg, ...fields }: JsonObject): string {
  const details = Object.entries(fields).map(([name, value]) => ` ${name}=${JSON.stringify(value)}`)
  return oneLine(`${time} ${String(level).padEnd(5)} ${msg}${details.join('')}`)
}
