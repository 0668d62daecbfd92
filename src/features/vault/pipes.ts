// `agent put -` and `agent get NAME -` stream through a socket of the command's own, so that nothing lies on a disk in
// the clear. They speak HTTP on it, because that tells a stream which has ended from one that was cut.
import { once } from 'node:events'
import { type IncomingMessage, request } from 'node:http'
import { basename } from 'node:path'
import type { Batches } from '../../base/store/blocks.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { SkillContext } from '../../core/gate/skill.ts'

export const PIPE_NAME = 'logos-agent.pipe'

export function isPipe(path: string, { handedPaths }: SkillContext): boolean {
  return handedPaths.includes(path) && basename(path) === PIPE_NAME
}

export async function* readPipe(socketPath: string, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  try {
    const asking = request({ socketPath, signal, agent: false }).end()
    const [response] = (await once(
      asking.on('error', () => {}),
      'response',
    )) as [IncomingMessage]
    yield* response
  } catch (cause) {
    throw new AgentError('interrupted', 'The input broke off before its end, so nothing was stored.', { cause })
  }
}

/** Lends `work` a way to send content. A second try, after a damaged copy was mended, goes on where the first stopped. */
export async function writingPipe<T>(
  socketPath: string,
  signal: AbortSignal,
  work: (send: (plain: Batches) => Promise<number>) => Promise<T>,
): Promise<T> {
  const sending = request({ socketPath, signal, agent: false, method: 'PUT' })
  const answered = once(sending, 'response').catch((cause: unknown) => {
    throw new AgentError('interrupted', 'The output was closed before its end.', { cause })
  })
  answered.catch(() => {})
  let sentBytes = 0
  try {
    const result = await work(async (plain) => {
      let size = 0
      for await (const batch of plain) {
        for (const part of batch) {
          const fresh = part.subarray(Math.max(0, sentBytes - size))
          size += part.length
          sentBytes += fresh.length
          if (fresh.length > 0) sending.write(fresh)
        }
        if (sending.destroyed) await answered
        if (sending.writableNeedDrain) await once(sending, 'drain').catch(() => answered)
      }
      return size
    })
    sending.end()
    await answered
    return result
  } finally {
    sending.on('error', () => {}).destroy()
  }
}
