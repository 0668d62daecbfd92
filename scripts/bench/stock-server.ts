// The baseline: the A2A SDK's own handler and in-memory store, on Node's bare HTTP server. It prints its URL.
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { text } from 'node:stream/consumers'
import { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk'
import {
  AgentEvent,
  type AgentExecutor,
  DefaultRequestHandler,
  InMemoryTaskStore,
  JsonRpcTransportHandler,
  ServerCallContext,
} from '@a2a-js/sdk/server'

const server = createServer()
await once(server.listen(0, '127.0.0.1'), 'listening')
const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`

const card = {
  name: 'echo',
  description: 'Echoes.',
  version: '1',
  supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
  capabilities: {},
  defaultInputModes: ['application/json'],
  defaultOutputModes: ['application/json'],
  skills: [{ id: 'echo', name: 'echo', description: 'Echoes.', tags: ['echo'] }],
}

const echo: AgentExecutor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const ids = { taskId, contextId }
    const artifact = { artifactId: 'result', parts: [{ data: userMessage.parts[0]?.content?.value }] }
    bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: 'TASK_STATE_WORKING' } })))
    bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ ...ids, artifact })))
    bus.publish(
      AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...ids, status: { state: 'TASK_STATE_COMPLETED' } })),
    )
    bus.finished()
  },
  async cancelTask() {},
}

const handler = new JsonRpcTransportHandler(
  new DefaultRequestHandler(AgentCard.fromJSON(card), new InMemoryTaskStore(), echo),
)
server.on('request', async (request, response) => {
  const context = new ServerCallContext({ requestedVersion: '1.0' })
  const answer = request.method === 'GET' ? card : await handler.handle(await text(request), context)
  response.setHeader('content-type', 'application/json').end(JSON.stringify(answer))
})
console.log(url)
