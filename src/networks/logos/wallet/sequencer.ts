import { isSafeNumber, parse } from 'lossless-json'
import * as z from 'zod'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { fromHex, fromLittleEndian, type Id, littleEndian, parseId, toBase58, toHex, ZERO_ID } from './ids.ts'
import { ACTOR_RELEASE, type ModuleRelease, RELEASES } from './releases/releases.ts'

/** Carries one JSON-RPC request and returns the reply's text. */
export type SequencerTransport = (body: string) => Promise<string>

export const blockHeaderSchema = z.object({ height: z.number(), hash: z.string(), timeMs: z.number() })
export type BlockHeader = z.infer<typeof blockHeaderSchema>

/** `data` maps a program to what it keeps in the account, in hex. On LEZ v0.2 that is the `owner` alone. */
export type PublicAccount = { balance: bigint; nonce: bigint; data: Record<Id, string>; owner?: Id }

const REQUEST_TIMEOUT_MS = 30_000
const BLOCKS_A_REQUEST = 20
export const HEADER_BYTES = 80
/** The number of a block's transactions follows its header and its signature. */
const COUNT_AT = HEADER_BYTES + 64
/** By the limits that the sequencer is shipped with. */
const HALF_A_BLOCK = { transactions: 10, bytes: 512 * 1024 }
const REPLY_TOO_BIG = -32008
const INVALID_PARAMS = -32602

class RpcError extends Error {
  constructor(readonly code: number) {
    super(`error ${code}`)
  }
}

/** Takes a user name and password out of a URL, so that no error that repeats the URL can show them. */
export function withoutCredentials(given: string): {
  url: string
  credentials?: { username: string; password: string }
} {
  const url = URL.parse(given.trim())
  if (!url) throw new AgentError('invalid_argument', 'The --sequencer URL is not valid.')
  const [username, password] = [decodeURIComponent(url.username), decodeURIComponent(url.password)]
  Object.assign(url, { username: '', password: '' })
  return { url: url.href, credentials: username || password ? { username, password } : undefined }
}

export function httpTransport(sequencerUrl: string): SequencerTransport {
  return async (body) => {
    const { url, credentials } = withoutCredentials(sequencerUrl)
    const basic = credentials && Buffer.from(`${credentials.username}:${credentials.password}`).toString('base64')
    const headers = { 'content-type': 'application/json', ...(basic && { authorization: `Basic ${basic}` }) }
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS)
    const response = await fetch(url, { method: 'POST', headers, body, signal })
    const text = await response.text()
    if (!response.ok) throw new Error(`HTTP ${response.status}`)
    return text
  }
}

export const wholeSchema = z.union([z.int().min(0), z.string().regex(/^\d+$/)]).transform(BigInt)
export const bytesSchema = z.array(z.int().min(0).max(255))
const programId = z
  .array(z.uint32())
  .length(8)
  .transform((words) => words.map((word) => toHex(littleEndian(BigInt(word), 4))).join(''))
const block = z
  .string()
  .transform((text) => Buffer.from(text, 'base64'))
  .refine((raw) => raw.length >= HEADER_BYTES)

/** From LEZ v0.3 on, an account has a state for each program, and its balance is that of the all-zero one. */
export function accountFromStates(nonce: bigint, states: Record<string, number[]>): PublicAccount {
  const inHex = Object.entries(states).map(([program, state]) => [parseId(program), toHex(state)] as const)
  const { [ZERO_ID]: balance = '', ...others } = Object.fromEntries(inHex)
  return { nonce, balance: fromLittleEndian(fromHex(balance)), data: others }
}

const account = z.union([
  z
    .object({ nonce: wholeSchema, data: z.object({ shards: z.record(z.string(), bytesSchema) }) })
    .transform(({ nonce, data }) => accountFromStates(nonce, data.shards)),
  z
    .object({ nonce: wholeSchema, balance: wholeSchema, program_owner: programId, data: bytesSchema })
    .transform(({ nonce, balance, program_owner: owner, data }) => ({
      nonce,
      balance,
      owner,
      data: data.length > 0 ? { [owner]: toHex(data) } : {},
    })),
])

const envelope = z.object({ result: z.unknown().optional(), error: z.object({ code: z.number() }).nullish() })

/** Reads the chain. It needs no wallet, so it answers while a proof holds the wallet's lock. */
export class Sequencer {
  readonly #transport: SequencerTransport

  constructor(transport: SequencerTransport) {
    this.#transport = transport
  }

  height(): Promise<number> {
    return this.ask('getLastBlockId', [], z.int().min(0))
  }

  account(id: Id): Promise<PublicAccount> {
    return this.ask('getAccount', [toBase58(id)], account)
  }

  /** Throws `unsupported` if the chain runs another release of LEZ than this release of `lez_core` is made for. */
  async assertFits(release: ModuleRelease): Promise<void> {
    const version = await this.#version()
    const fitting = release === ACTOR_RELEASE ? 'v0.4 or later' : RELEASES[release].registersAccounts ? 'v0.2' : 'v0.3'
    if (version === fitting) return
    const advice = 'Give --sequencer the address of one that fits, or install the lez_core for this one.'
    throw new AgentError(
      'unsupported',
      `The sequencer runs LEZ ${version}, another LEZ release than lez_core ${release} is made for. ${advice} ` +
        'docs/guides/going-live.md lists them.',
    )
  }

  /** Only v0.2 gives each account an owner. From v0.4 on, accounts have another form, and there is `getRecoveryBinding`. */
  async #version(): Promise<'v0.2' | 'v0.3' | 'v0.4 or later'> {
    try {
      return (await this.ask('getAccount', [toBase58(ZERO_ID)], account)).owner === undefined ? 'v0.3' : 'v0.2'
    } catch (error) {
      // A chain that has the method finds fault with its missing parameters.
      const hasMethod = await this.ask('getRecoveryBinding', [], z.unknown()).then(
        () => true,
        (refusal: unknown) => rpcCodeOf(refusal) === INVALID_PARAMS,
      )
      if (hasMethod && error instanceof Error && error.cause instanceof z.ZodError) return 'v0.4 or later'
      throw error
    }
  }

  /** Whether the block is far from full, so that the sequencer had no transaction left waiting when it made it. */
  async hadRoom(height: number): Promise<boolean> {
    const raw = await this.ask('getBlock', [height], block)
    if (raw.length < COUNT_AT + 4 || raw.length > HALF_A_BLOCK.bytes) return false
    return raw.readUInt32LE(COUNT_AT) < HALF_A_BLOCK.transactions
  }

  async header(height: number): Promise<BlockHeader | undefined> {
    const raw = await this.ask('getBlock', [height], block.nullable())
    return raw ? headerOf(raw) : undefined
  }

  /** For `Rail.probe`. `url` is the sequencer's own. */
  async probe(url: string): Promise<{ block: BlockHeader; address: string }> {
    const block = await this.header(await this.height())
    if (!block) throw new AgentError('unavailable', 'The sequencer has no blocks yet. Wait for its first one.')
    return { block, address: withoutCredentials(url).url }
  }

  /** Hands over a signed transaction, in hex. Unless it is `refused`, it may land, even if no answer came. */
  async send(wire: string): Promise<'refused' | 'unknown'> {
    try {
      await this.ask('sendTransaction', [fromHex(wire).toString('base64')], z.string())
    } catch (error) {
      if (rpcCodeOf(error) === INVALID_PARAMS) return 'refused'
    }
    return 'unknown'
  }

  /** Pending and dropped transactions look the same. */
  async isIncluded(txHash: Id): Promise<boolean> {
    return (await this.ask('getTransaction', [txHash], z.array(z.unknown()).nullable())) !== null
  }

  /** The block that holds the transaction, if one does. */
  async heightOf(txHash: Id): Promise<number | undefined> {
    return (await this.ask('getTransaction', [txHash], z.tuple([z.unknown(), z.int()]).nullable()))?.[1]
  }

  /** The latest block from `first` to `last` that holds `nullifier`. */
  async find(nullifier: Id, first: number, last: number): Promise<BlockHeader | undefined> {
    for await (const raw of this.blocksBackwards(first, last)) {
      if (raw.includes(fromHex(nullifier), HEADER_BYTES)) return headerOf(raw)
    }
    return undefined
  }

  /** How often each of `ids` stands in the blocks from `first` to `last`. */
  async mentions(ids: readonly Id[], first: number, last: number): Promise<number[]> {
    let counts = ids.map(() => 0)
    for await (const raw of this.blocksBackwards(first, last)) {
      counts = ids.map((id, index) => (counts[index] ?? 0) + occurrences(raw, fromHex(id)))
    }
    return counts
  }

  /** The programs that the chain starts with, by name. */
  programs(): Promise<Record<string, Id>> {
    return this.ask('getProgramIds', [], z.record(z.string(), programId))
  }

  /** The most that gas and bytes can cost in the next block. A chain with no fees has no answer. */
  async highestNextPrices(): Promise<{ perGas: bigint; perByte: bigint }> {
    const prices = z.object({ next_base_fee_exec_ceiling: wholeSchema, next_base_fee_stor_ceiling: wholeSchema })
    const next = await this.ask('getFeeState', [], prices)
    return { perGas: next.next_base_fee_exec_ceiling, perByte: next.next_base_fee_stor_ceiling }
  }

  /** Asks for fewer blocks at a time whenever they do not fit in a reply. */
  async *blocksBackwards(first: number, last: number): AsyncGenerator<Buffer> {
    const floor = Math.max(1, first)
    for (let end = last, size = BLOCKS_A_REQUEST; end >= floor; ) {
      const start = Math.max(floor, end - size + 1)
      try {
        yield* (await this.ask('getBlockRange', [start, end], z.array(block))).reverse()
        end = start - 1
        size = Math.min(BLOCKS_A_REQUEST, size + 1)
      } catch (error) {
        if (rpcCodeOf(error) !== REPLY_TOO_BIG || start === end) throw error
        size = Math.floor((end - start + 1) / 2)
      }
    }
  }

  protected async ask<Result>(method: string, params: unknown[], schema: z.ZodType<Result>): Promise<Result> {
    try {
      const text = await this.#transport(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }))
      // A u128 comes as a bare number, which JSON.parse would round.
      const exact = parse(text, null, (digits) => (isSafeNumber(digits) ? Number(digits) : digits))
      const { result, error } = envelope.parse(exact)
      if (error) throw new RpcError(error.code)
      return schema.parse(result)
    } catch (cause) {
      const why = cause instanceof z.ZodError || cause instanceof SyntaxError ? 'an unknown reply' : messageOf(cause)
      const message = `The sequencer did not answer ${method} (${why}). Check that it runs, and the --sequencer URL.`
      throw new AgentError('unavailable', message, { cause })
    }
  }
}

export function rpcCodeOf(error: unknown): number | undefined {
  return error instanceof Error && error.cause instanceof RpcError ? error.cause.code : undefined
}

function occurrences(raw: Buffer, bytes: Buffer): number {
  let count = 0
  for (let at = raw.indexOf(bytes, HEADER_BYTES); at >= 0; at = raw.indexOf(bytes, at + bytes.length)) count++
  return count
}

export function headerOf(raw: Buffer): BlockHeader {
  return {
    height: Number(raw.readBigUInt64LE(0)),
    hash: raw.toString('hex', 40, 72),
    timeMs: Number(raw.readBigUInt64LE(72)),
  }
}
