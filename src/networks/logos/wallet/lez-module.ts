import * as z from 'zod'
import { HOUR_MS } from '../../../base/async/clock.ts'
import { AgentError, hasCode, messageOf } from '../../../base/values/errors.ts'
import type { MethodInfo, ModuleBus } from '../bus.ts'
import { type AccountRef, idSchema, type Submission } from './port.ts'
import {
  ACTOR_RELEASE,
  KNOWN_RELEASES,
  type ModuleRelease,
  RELEASES,
  type ReleaseName,
  releaseNameSchema,
} from './releases/releases.ts'

export const WALLET_MODULE = 'lez_core'

/** Any call may wait behind a proof, and a time-out would cancel nothing. */
const CALL_TIMEOUT_MS = HOUR_MS
/** A rescan reads the whole chain in one call. */
const RESCAN_TIMEOUT_MS = 24 * HOUR_MS

/** The errors that the wallet gives only before it submits. Any other can follow a submission whose reply was lost. */
const REFUSALS: Record<string, string> = {
  7: 'it does not know the account',
  8: 'it does not hold the key',
  9: 'the funds are too low',
  10: 'an account id is not valid',
  16: 'the viewing key is not valid',
  17: 'the file is not a RISC Zero program',
  18: 'the fee has risen above what was set aside',
}

/** The module reports a failure as a code or as `""`, so the schema of every reply refuses those. */
export const successReply = z.literal(0)

export function jsonReply<Value>(schema: z.ZodType<Value>): z.ZodType<Value> {
  return z.preprocess((text) => (text === '' ? undefined : JSON.parse(String(text))), schema)
}

const transactionReply = jsonReply(z.object({ success: z.boolean(), tx_hash: z.string(), error: z.string() }))
const listReply = z.array(z.object({ account_id: idSchema, is_public: z.boolean() }))

const TELLING_METHODS = ['open', 'create_new', 'restore_storage', 'send_generic_public_transaction']

function argumentCountsIn(methods: readonly MethodInfo[]): (number | 'missing')[] {
  return TELLING_METHODS.map((name) => methods.find((method) => method.name === name)?.argumentCount ?? 'missing')
}

/** From 0.6 on, `open` and `create_new` take a password and `force_rpc` (src/lez_core_module.h of the module). */
export function detectModule(methods: readonly MethodInfo[]): ModuleRelease {
  const [open, create] = argumentCountsIn(methods)
  return open === 4 && create === 4 ? ACTOR_RELEASE : detectRelease(methods).release
}

/** `version()` is stale in every release, so the release shows only in the methods' argument counts. */
export function detectRelease(methods: readonly MethodInfo[]): { release: ReleaseName; takesStatistics: boolean } {
  const counts = argumentCountsIn(methods)
  for (const release of releaseNameSchema.options) {
    const signature = RELEASES[release].signatures.find(({ argumentCounts }) => argumentCounts.join() === counts.join())
    if (signature) return { release, takesStatistics: signature.takesStatistics }
  }
  const found = TELLING_METHODS.map((name, index) => `${name}/${counts[index]}`).join(', ')
  throw new AgentError(
    'unsupported',
    `This ${WALLET_MODULE} is of an unknown release (${found}). Install ${KNOWN_RELEASES}.`,
  )
}

/** Calls to `lez_core`, with each reply checked. */
export class LezModule {
  readonly #bus: ModuleBus
  readonly #stopping: AbortSignal

  constructor(bus: ModuleBus, stopping: AbortSignal) {
    this.#bus = bus
    this.#stopping = stopping
  }

  async ask<Value>(method: string, args: unknown[], schema: z.ZodType<Value>): Promise<Value> {
    this.#stopping.throwIfAborted()
    const timeoutMs = method === 'restore_storage' ? RESCAN_TIMEOUT_MS : CALL_TIMEOUT_MS
    const reply = await this.#bus.call(WALLET_MODULE, method, args, { timeoutMs })
    this.#stopping.throwIfAborted()
    try {
      return schema.parse(reply)
    } catch {
      // The reply may hold a secret, so only a bare code is shown.
      const code = typeof reply === 'number' ? ` with code ${reply}` : ''
      throw new AgentError('unavailable', `${WALLET_MODULE}.${method} failed${code}. See that module's log.`)
    }
  }

  async accounts(): Promise<AccountRef[]> {
    const listed = await this.ask('list_accounts', [], listReply)
    return listed.map(({ account_id, is_public }) => ({ id: account_id, isPublic: is_public }))
  }

  async submit(method: string, args: unknown[]): Promise<Submission> {
    try {
      const { success, tx_hash, error } = await this.ask(method, args, transactionReply)
      if (success && idSchema.safeParse(tx_hash).success) return { outcome: 'queued', txHash: tx_hash }
      const refusal = REFUSALS[/wallet FFI error (\d+)/.exec(error)?.[1] ?? '']
      return refusal ? { outcome: 'refused', reason: refusal } : { outcome: 'unknown', reason: error.slice(0, 200) }
    } catch (error) {
      if (hasCode(error, 'unsupported')) return { outcome: 'refused', reason: messageOf(error) }
      throw error
    }
  }
}
