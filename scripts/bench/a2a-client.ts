import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { SendMessageRequest, type Task, TaskState } from '@a2a-js/sdk'
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from '@a2a-js/sdk/client'

/** The official client, as a function that has `text` echoed and checks the answer. */
export async function officialEcho(url: string, token?: string): Promise<(text?: string) => Promise<void>> {
  const fetchImpl: typeof fetch = (target, init) =>
    fetch(target, { ...init, headers: { ...init?.headers, authorization: `Bearer ${token}` } })
  const options = token ? { fetchImpl } : {}
  const factory = new ClientFactory({
    transports: [new JsonRpcTransportFactory(options)],
    cardResolver: new DefaultAgentCardResolver(options),
  })
  const client = await factory.createFromUrl(url)
  return async (text = 'hello') => {
    const message = { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ data: { text } }] }
    const { status, artifacts } = (await client.sendMessage(SendMessageRequest.fromJSON({ message }))) as Task
    assert.ok(status?.state === TaskState.TASK_STATE_COMPLETED && artifacts[0]?.parts[0]?.content?.value.text === text)
  }
}
