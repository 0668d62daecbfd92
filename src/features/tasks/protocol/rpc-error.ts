import { fromJsonRpcErrorResponse } from '@a2a-js/sdk/errors'

/** The SDK's error for a JSON-RPC code. */
export function rpcError(code: number, message: string): Error {
  return fromJsonRpcErrorResponse({ jsonrpc: '2.0', id: null, error: { code, message } })
}
