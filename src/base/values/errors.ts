/** Stable error codes. Programs branch on these; the text beside them is for people and may change. */
export const ERROR_CODES = [
  'invalid_argument',
  'unknown_skill',
  'not_found',
  'forbidden',
  'locked',
  'conflict',
  'limit_exceeded',
  'insufficient_funds',
  'payment_failed',
  'denied',
  'expired',
  'paused',
  'canceled',
  'interrupted',
  'timeout',
  'unavailable',
  'unsupported',
  'not_running',
  'damaged',
  'skill_failed',
  'internal',
] as const

export type ErrorCode = (typeof ERROR_CODES)[number]

/** An expected failure. Its message names the cause and what to do next, and holds no secret. */
export class AgentError extends Error {
  override readonly name = 'AgentError'
  readonly code: ErrorCode

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options)
    this.code = code
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

/** Whether `error` is an `AgentError`, or a system error such as `ENOENT`, with one of these codes. */
export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && 'code' in error && codes.includes(String(error.code))
}
