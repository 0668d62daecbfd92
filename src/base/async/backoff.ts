/** Waits that grow with each failure in a row. */
export interface Backoff {
  firstMs: number
  longestMs: number
  /** Each wait is this many times the one before. By default, 2. */
  growth?: number
}

/** How long to wait after `failures` failures in a row: not at all after none, and `firstMs` after one. */
export function backoffMs({ firstMs, longestMs, growth = 2 }: Backoff, failures: number): number {
  return failures < 1 ? 0 : Math.min(firstMs * growth ** (failures - 1), longestMs)
}
