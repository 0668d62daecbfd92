import { randomBytes } from 'node:crypto'
import { describe, expect, onTestFinished, test } from 'vitest'
import type { Messaging } from '../../../../src/networks/logos/messaging/port.ts'

export const newTopic = () => `/logos-agent/1/${randomBytes(8).toString('hex')}/proto`

/** Collects a topic's payloads, as hex. */
export function collect(messaging: Messaging, topic: string) {
  const seen: string[] = []
  const cancel = messaging.subscribe(topic, (payload) => seen.push(Buffer.from(payload).toString('hex')))
  return { seen, cancel }
}

/** Publishes until the payload shows, since the port promises no single delivery. */
export async function publishUntilSeen(from: Messaging, topic: string, payload: Buffer, seen: string[]) {
  const arrived = async () => {
    if (seen.includes(payload.toString('hex'))) return true
    await from.publish(topic, payload).catch(() => {})
    return false
  }
  await expect.poll(arrived, { interval: 100 }).toBe(true)
}

/** What every back end of the messaging port must do. `connect` gives two ends of one network, not yet started. */
export function messagingContract(name: string, connect: () => Promise<Messaging[]>) {
  async function started(prepare = (_b: Messaging) => {}) {
    const [a, b] = await connect()
    onTestFinished(async () => void (await Promise.all([a.stop(), b.stop()])))
    prepare(b)
    await Promise.all([a.start(), b.start()])
    return [a, b]
  }

  describe(`messaging port: ${name}`, () => {
    test('carries every byte value, and 100 KiB, to a subscription made before the start', async () => {
      const topic = newTopic()
      let seen: string[] = []
      const [a] = await started((b) => {
        seen = collect(b, topic).seen
      })
      await publishUntilSeen(a, topic, Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)), seen)
      await publishUntilSeen(a, topic, randomBytes(100 * 1024), seen)
    })

    test('confirms a message that the network took, hears it itself, and then says that it is connected', async () => {
      const [a, b] = await started()
      const topic = newTopic()
      const [own, other] = [collect(a, topic), collect(b, topic)]
      await publishUntilSeen(a, topic, Buffer.of(1), other.seen)
      await a.publishConfirmed(topic, Buffer.of(2), AbortSignal.timeout(10_000))
      expect(a.state()).toEqual({ state: 'connected' })
      await expect.poll(() => own.seen).toContain('02')
    })

    test('keeps topics apart, and a cancelled listener hears no more while another still does', async () => {
      const [a, b] = await started()
      const topic = newTopic()
      const [cancelled, kept, other] = [collect(b, topic), collect(b, topic), collect(b, newTopic())]
      cancelled.cancel()
      await publishUntilSeen(a, topic, Buffer.from('one'), kept.seen)
      expect([cancelled.seen, other.seen]).toEqual([[], []])
    })

    test('refuses a message over 150 KiB and a malformed topic, and goes on working', async () => {
      const [a, b] = await started()
      const topic = newTopic()
      const { seen } = collect(b, topic)
      // A node that is not connected yet refuses everything, so each refusal comes between messages that arrive.
      await publishUntilSeen(a, topic, Buffer.from('before'), seen)
      await expect(a.publish(topic, randomBytes(160 * 1024))).rejects.toThrow()
      await publishUntilSeen(a, topic, Buffer.from('between'), seen)
      await expect(a.publish('not-a-topic', Buffer.from('x'))).rejects.toThrow()
      await publishUntilSeen(a, topic, Buffer.from('after'), seen)
    })
  })
}
