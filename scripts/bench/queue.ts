import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { on } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { Queue, QueueEvents } from 'bullmq'
import { endProcess, freePort } from '../../test/support/waku-node.ts'
import { type Lab, run } from './lab.ts'

const REDIS = process.env.REDIS_SERVER ?? 'redis-server'

/** A function that adds a BullMQ job and waits for its result, with every write flushed. Without Redis there is none. */
export async function queuedEcho(lab: Lab): Promise<(() => Promise<void>) | undefined> {
  if (!(await run(REDIS, ['--version']).catch(() => undefined))) return undefined
  const connection = { host: '127.0.0.1', port: await freePort() }
  const settings = {
    bind: connection.host,
    port: connection.port,
    dir: lab.dir,
    appendonly: 'yes',
    appendfsync: 'always',
    save: '',
  }
  const flags = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)])
  const redis = spawn(REDIS, flags, { stdio: ['ignore', 'pipe', 'inherit'] })
  lab.atEnd(() => endProcess(redis))
  for await (const [line] of on(createInterface({ input: redis.stdout }), 'line', { close: ['close'] })) {
    if (line.includes('Ready to accept connections')) break
  }
  assert.ok(redis.stdout.readable, 'Redis did not start.')

  const { line: name } = await lab.start([
    fileURLToPath(new URL('queue-worker.js', import.meta.url)),
    String(connection.port),
  ])
  const queue = new Queue(name, { connection })
  const events = new QueueEvents(name, { connection })
  lab.atEnd(() => Promise.all([queue.close(), events.close()]))
  // Each job that is waited for listens to both.
  for (const emitter of [queue, events]) emitter.setMaxListeners(0)
  await events.waitUntilReady()
  return async () => {
    const job = await queue.add('echo', { text: 'hello' })
    assert.equal((await job.waitUntilFinished(events)).text, 'hello')
  }
}
