/**
 * When a queued frame is given up. A `deadline` is its sender's, and goes by the wall clock. A frame with none ends by
 * `retention`, whose time does not follow a jump of the clock, so that a wrong clock loses no message.
 */
export type Expiry = { by: 'deadline' | 'retention'; atMs: number }

/** The outbox has one column for both kinds. This offset, some 35,000 years, puts retention times after all deadlines. */
const RETENTION_OFFSET_MS = 2 ** 50

export function encodeExpiry({ by, atMs }: Expiry): number {
  return Math.ceil(by === 'retention' ? RETENTION_OFFSET_MS + atMs : atMs)
}

export function decodeExpiry(stored: number): Expiry {
  if (stored < RETENTION_OFFSET_MS) return { by: 'deadline', atMs: stored }
  return { by: 'retention', atMs: stored - RETENTION_OFFSET_MS }
}
