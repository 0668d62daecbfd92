import { MINUTE_MS } from '../../base/async/clock.ts'
import { messageOf } from '../../base/values/errors.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import { type Endpoint, labelOf } from './endpoint.ts'
import type { Model } from './model.ts'
import type { Prompt } from './prompt.ts'

const SMALLEST_CONTEXT_TOKENS = 4096
/** A check costs tokens, and whoever may read the agent's state can ask for one. */
const TRUST_SUCCESS_MS = 10 * MINUTE_MS

const PING: Prompt = {
  system: 'You are being tested. Use the tool.',
  messages: [{ role: 'user', content: 'Call the tool ping with the word "hello".' }],
  tools: [
    {
      name: 'ping',
      description: 'Sends a word.',
      schema: { type: 'object', properties: { word: { type: 'string' } }, required: ['word'] },
    },
  ],
}

/** Lets `agent doctor` ask each listed model for one real tool call, and check the size of its context. */
export function addModelCheck(core: Core, model: Model): void {
  const { clock, background } = core
  const trustedUntilMs = new Map<string, number>()

  async function checkToolCall(endpoint: Endpoint): Promise<Finding> {
    const label = labelOf(endpoint)
    const identity = JSON.stringify(endpoint)
    const works: Finding = { check: 'model', state: 'ok', detail: `${label}: it calls tools` }
    if ((trustedUntilMs.get(identity) ?? 0) > clock.elapsedMs()) return works
    try {
      const { calls } = await model.askOnce(endpoint, PING, { origin: 'doctor', signal: background.signal })
      if (!calls.some(({ name }) => name === 'ping')) {
        const mend = 'Choose a model that supports tools. llama.cpp also needs --jinja and a chat template with tools.'
        return { check: 'model', state: 'failed', detail: `${label}: it answers, but called no tool`, mend }
      }
      trustedUntilMs.set(identity, clock.elapsedMs() + TRUST_SUCCESS_MS)
      return works
    } catch (error) {
      const mend = 'Check the server, and the settings model, model_url and model_key.'
      return { check: 'model', state: 'failed', detail: `${label}: ${messageOf(error)}`, mend }
    }
  }

  async function checkContext(endpoint: Endpoint): Promise<Finding> {
    const check = 'model context'
    const tokens = await model.contextSizes.of(endpoint)
    const size =
      tokens === Infinity ? 'the server states no size, and is trusted to refuse too much' : `${tokens} tokens`
    const detail = `${labelOf(endpoint)}: ${size}`
    if (tokens >= SMALLEST_CONTEXT_TOKENS) return { check, state: 'ok', detail }
    const mend = `Give it ${SMALLEST_CONTEXT_TOKENS} or more: OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp.`
    return { check, state: 'failed', detail, mend }
  }

  // The call comes first, because it makes Ollama load the model.
  const check = async (endpoint: Endpoint) => [await checkToolCall(endpoint), await checkContext(endpoint)]
  core.checks.push(async () => (await Promise.all(model.endpoints().map(check))).flat())
}
