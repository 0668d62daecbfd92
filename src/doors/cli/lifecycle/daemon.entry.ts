// The process behind `agent up --detach`. It takes its configuration from its parent, and reports back once.
import '../../../base/async/polyfills.ts'
import { once } from 'node:events'
import type { Configuration } from '../../../agent/flags.ts'
import { failureOf, type Reply } from '../../../base/values/reply.ts'
import { serveHome } from './serve-home.ts'

const report = (reply: Reply): Promise<unknown> => new Promise((resolve) => process.send?.(reply, resolve))

export async function main(): Promise<void> {
  const [configuration] = (await once(process, 'message')) as [Configuration]
  try {
    await serveHome(String(process.argv[2]), configuration, () => report({ ok: true, result: null }))
  } catch (error) {
    await report(failureOf(error))
    process.exit(1)
  }
}
