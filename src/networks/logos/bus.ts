import type { Cancel } from '../../base/async/clock.ts'

export type MethodInfo = { name: string; argumentCount: number }

/**
 * Calls to other Logos modules: the stock ones inside Logos Core, or the embedded ones.
 *
 * Values are JSON, with bytes as `Uint8Array`. An integer that JavaScript would round arrives as decimal text.
 * A `LogosResult` arrives as `{ success, value, error }`.
 */
export interface ModuleBus {
  /**
   * Rejects with `unavailable`, naming the module, if it is not loaded or goes away in mid-call, and with `timeout`
   * after `timeoutMs` (20 s by default). Neither proves that the call had no effect. A call that the module refuses to
   * dispatch (unknown method, wrong arguments) rejects with `unsupported`.
   */
  call(module: string, method: string, args: readonly unknown[], options?: { timeoutMs?: number }): Promise<unknown>
  /** The listener gets the event's positional arguments. It outlives a reload of the module. */
  on(module: string, event: string, listener: (args: unknown[]) => void): Cancel
  /** The listener runs when the module is back after a reload, with none of its earlier state. */
  onReload(module: string, listener: () => void): Cancel
  /** Rejects with `unavailable`, naming the module, if it is not loaded. */
  methods(module: string): Promise<MethodInfo[]>
}

export const DEFAULT_CALL_TIMEOUT_MS = 20_000
