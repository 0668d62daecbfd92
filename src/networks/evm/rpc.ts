import { BaseError, http, RpcRequestError } from 'viem'
import { SECOND_MS } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { oneLine } from '../../base/values/text.ts'

/** One JSON-RPC call to an EVM node. It rejects with a `Refusal` if the node answers with an error. */
export type Rpc = (method: string, params: unknown[]) => Promise<unknown>

/** The node understood the call and said no. Its words may be a contract's, and so are outside text. */
export class Refusal extends AgentError {
  readonly words: string
  /** It asks for fewer calls, or for less in each. */
  readonly isOverLimit: boolean

  constructor(method: string, code: number, words: string) {
    super('unavailable', `The EVM node refused ${method} with the code ${code}.`)
    this.words = oneLine(words).slice(0, 300)
    this.isOverLimit = code === 429 || code === -32005
  }
}

/** Gives `undefined` where the node will never answer: a call that reverts, or a state that it has pruned. */
export function unlessRefused<Result>(work: Promise<Result>): Promise<Result | undefined> {
  return work.catch((error: unknown) => {
    if (error instanceof Refusal && !error.isOverLimit) return undefined
    throw error
  })
}

/** The URL may hold a key, so errors name only its host. */
export function httpRpc(url: string): Rpc {
  const { request } = http(url, { retryCount: 0, timeout: 20 * SECOND_MS, fetchOptions: { redirect: 'error' } })({})
  return (method, params) =>
    request({ method, params }).catch((error: unknown) => {
      const answer = error instanceof BaseError ? error.walk((cause) => cause instanceof RpcRequestError) : null
      if (answer instanceof RpcRequestError) throw new Refusal(method, answer.code, answer.details)
      const host = new URL(url).host
      throw new AgentError('unavailable', `The EVM node at ${host} did not answer ${method}. Check --evm-rpc.`)
    })
}
