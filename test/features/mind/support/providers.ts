// Stand-ins for the hosted providers. Each answers 400 to what its provider is documented to refuse, asks for the
// tool `test_act` with signed reasoning, and says "Done." once it has the result and its signature back.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'

const SIGNATURE = 'c2lnbmVk'
const ARGUMENTS = '{"n":1}'

function refuseIf(isBroken, message) {
  if (isBroken) throw new Error(message)
}

function checkGeminiSchemas(tools) {
  refuseIf(/"type":\[|"\$ref"/.test(JSON.stringify(tools)), 'Proto field is not repeating, cannot start list')
}

function chat(body) {
  const model = body.model.split('/').at(-1)
  const call = body.messages.find(({ tool_calls }) => tool_calls)
  refuseIf(body.tools?.length > 128, 'tools: array too long')
  if (/^(gpt-[5-9]|o\d)/.test(model)) refuseIf('max_tokens' in body, "Use 'max_completion_tokens' instead")
  refuseIf(/^gpt-5\.[4-9]/.test(model) && body.reasoning_effort !== 'none', 'Function tools need the effort none')
  refuseIf(model.startsWith('gpt-6'), 'Use /v1/responses')
  if (model.startsWith('gemini')) {
    checkGeminiSchemas(body.tools)
    const returned = call?.tool_calls[0].extra_content?.google?.thought_signature
    refuseIf(call && returned !== SIGNATURE, 'Function call is missing a thought_signature')
  }
  if (model === 'routed') refuseIf(call && call.reasoning_details?.[0].data !== SIGNATURE, 'Missing reasoning_details')

  const toolCall = { index: 0, id: 'call_1', type: 'function', function: { name: 'test_act', arguments: ARGUMENTS } }
  const asking = {
    reasoning_details: [{ type: 'reasoning.encrypted', data: SIGNATURE }],
    tool_calls: [{ ...toolCall, extra_content: { google: { thought_signature: SIGNATURE } } }],
  }
  return [
    { choices: [{ index: 0, delta: call ? { content: 'Done.' } : asking }] },
    { choices: [{ index: 0, delta: {}, finish_reason: call ? 'stop' : 'tool_calls' }] },
  ]
}

function responses(body) {
  const hasResult = body.input.some(({ type }) => type === 'function_call_output')
  refuseIf(body.tools.length > 128, 'tools: array too long')
  refuseIf(body.store !== false, 'This stand-in keeps no conversation')
  refuseIf(hasResult && !body.input.some((item) => item.encrypted_content === SIGNATURE), 'Missing reasoning item')
  const call = { type: 'function_call', id: 'fc_1', call_id: 'call_1', name: 'test_act', status: 'completed' }
  const items = hasResult
    ? [{ type: 'message', id: 'msg_1' }]
    : [
        { type: 'reasoning', id: 'rs_1', encrypted_content: SIGNATURE },
        { ...call, arguments: ARGUMENTS },
      ]
  return [
    ...items.flatMap((item, output_index) => [
      { type: 'response.output_item.added', output_index, item },
      ...(hasResult ? [{ type: 'response.output_text.delta', item_id: item.id, delta: 'Done.' }] : []),
      { type: 'response.output_item.done', output_index, item },
    ]),
    { type: 'response.completed', response: { usage: { input_tokens: 100, output_tokens: 10 } } },
  ]
}

function gemini(body) {
  const call = body.contents.flatMap(({ parts }) => parts).find((part) => part.functionCall)
  checkGeminiSchemas(body.tools)
  refuseIf(call && call.thoughtSignature !== SIGNATURE, 'Function call is missing a thought_signature')
  const asking = { functionCall: { name: 'test_act', args: { n: 1 } }, thoughtSignature: SIGNATURE }
  return [
    { candidates: [{ content: { role: 'model', parts: [call ? { text: 'Done.' } : asking] }, finishReason: 'STOP' }] },
  ]
}

function anthropic(body, first) {
  const binds = /fable|5-5/.test(body.model)
  const hasResult = body.messages.length > 1
  const hasChanged = JSON.stringify([body.system, body.tools]) !== JSON.stringify([first.system, first.tools])
  const drops = body.thinking?.block_binding?.prefix_mismatch_behavior === 'drop_block'
  refuseIf(binds && hasChanged && !drops, 'The block is bound to a different conversation')
  refuseIf(!binds && drops, 'thinking.block_binding: Extra inputs are not permitted')
  refuseIf(/(sonnet|haiku)-4-5/.test(body.model) && body.output_config?.effort, 'This model does not support effort')
  const thinking = [
    { type: 'thinking', thinking: '' },
    { type: 'signature_delta', signature: SIGNATURE },
  ]
  const use = [
    { type: 'tool_use', id: 'toolu_1', name: 'test_act', input: {} },
    { type: 'input_json_delta', partial_json: ARGUMENTS },
  ]
  const text = [
    { type: 'text', text: '' },
    { type: 'text_delta', text: 'Done.' },
  ]
  return [
    { type: 'message_start', message: { id: 'm', usage: { input_tokens: 100 } } },
    ...(hasResult ? [text] : [thinking, use]).flatMap(([content_block, delta], index) => [
      { type: 'content_block_start', index, content_block },
      { type: 'content_block_delta', index, delta },
      { type: 'content_block_stop', index },
    ]),
    {
      type: 'message_delta',
      delta: { stop_reason: hasResult ? 'end_turn' : 'tool_use' },
      usage: { output_tokens: 10 },
    },
    { type: 'message_stop' },
  ]
}

const PROTOCOLS = {
  '/chat/completions': chat,
  '/responses': responses,
  ':streamGenerate': gemini,
  '/messages': anthropic,
}

/** `edit` may change the events of an answer before they are sent. */
export async function testProviders(edit = (events) => events) {
  const requests = []
  const server = createServer(async (request, response) => {
    const [path, protocol] = Object.entries(PROTOCOLS).find(([known]) => request.url.includes(known)) ?? []
    if (!protocol) return response.writeHead(404).end()
    const body = await json(request)
    requests.push({ path, body, headers: request.headers })
    try {
      const events = edit(protocol(body, requests[0].body)).map((event) => `data: ${JSON.stringify(event)}\n\n`)
      response.writeHead(200, { 'content-type': 'text/event-stream' }).end(events.join(''))
    } catch ({ message }) {
      response.writeHead(400).end(JSON.stringify({ type: 'error', error: { type: 'invalid', code: 400, message } }))
    }
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  return { url: `http://127.0.0.1:${server.address().port}/v1`, requests }
}
