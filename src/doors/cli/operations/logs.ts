import { watch } from 'node:fs'
import { openLine } from '../../../agent/log-lines.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { homeKey } from '../../../base/identity/home-keys.ts'
import { Identity } from '../../../base/identity/identity.ts'
import { readPhraseFile } from '../../../base/identity/phrase-file.ts'
import { readTextIfPresent } from '../../../base/store/files.ts'
import { homeFiles } from '../../../base/store/home.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { isObject, type JsonObject } from '../../../base/values/json.ts'
import { oneLine } from '../../../base/values/text.ts'
import type { Invocation } from '../invocation.ts'
import { hasPassphrase, homePassphrase } from '../passphrases.ts'

export async function showLog(
  { home, output }: Invocation,
  options: { lines: string; follow?: boolean },
): Promise<void> {
  if (!/^\s*\d+\s*$/.test(options.lines)) throw new AgentError('invalid_argument', '--lines needs a whole number.')
  const path = homeFiles(home).log
  const key = await logKeyOf(home)
  const read = async (): Promise<string[] | undefined> => (await readTextIfPresent(path))?.split('\n').slice(0, -1)
  const recordOf = (line: string): JsonObject => parseRecord(key ? openLine(line, key) : line)
  const lines = await read()
  if (!lines)
    throw new AgentError('not_found', `${home} holds no log. Start an agent with \`agent up\`, or pass --home.`)
  const records = lines.slice(Math.max(0, lines.length - Number(options.lines))).map(recordOf)
  if (!options.follow) return output.result(records, records.map(formatRecord).join('\n'))

  const show = (record: JsonObject): void => output.result(record, formatRecord(record))
  records.forEach(show)
  let seen = lines.length
  const reading = new Lock()
  watch(home, (_, name) => {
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

async function logKeyOf(home: string): Promise<Buffer | undefined> {
  if (!(await hasPassphrase(home))) return undefined
  return homeKey(new Identity(await readPhraseFile(homeFiles(home).phrase, await homePassphrase(home))), 'log')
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
