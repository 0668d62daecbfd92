import * as z from 'zod'
import { ETH, LEZ, USDC } from '../../base/values/amount.ts'
import { amountIn, jsonText, wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'
import { definePrices } from '../../core/payments/prices.ts'
import { evmAddressSchema, type Token } from '../../networks/evm/values.ts'

const MAX_TOKENS = 32
const RESERVED = [ETH, LEZ].flatMap(({ symbol, smallUnits = [] }) => [symbol, ...smallUnits.map((unit) => unit.symbol)])

const tokenSchema = z
  .strictObject({
    symbol: z
      .string()
      .trim()
      .toUpperCase()
      .regex(/^[A-Z][A-Z0-9.]{1,15}$/, 'Expected a symbol such as USDC.')
      .refine((symbol) => !RESERVED.some((word) => word.toUpperCase() === symbol), 'That symbol is taken.'),
    address: evmAddressSchema,
    decimals: wholeNumber(0, 36).optional(),
  })
  .refine(({ symbol, decimals }) => (symbol === USDC.symbol ? (decimals ?? 6) === 6 : decimals !== undefined), {
    error: 'Give its decimals, as in DAI=0x…:18. USDC has 6.',
  })
  .transform(({ decimals = USDC.decimals, ...token }): Token => ({ ...token, decimals }))

/** Also reads `USDC=0x…,DAI=0x…:18`. */
export const tokensSchema = z.preprocess(
  (given) =>
    typeof given === 'string' && !/^\s*\[/.test(given)
      ? (given.match(/[^,]*[^,\s]/g) ?? []).map((token) => {
          const [, symbol, address, decimals] = /^([^=]*)=?([^:]*)(?::(.*))?$/s.exec(token) ?? []
          return { symbol, address, decimals }
        })
      : given,
  jsonText(z.array(tokenSchema).max(MAX_TOKENS)).refine(
    (tokens) => new Set(tokens.flatMap(({ symbol, address }) => [symbol, address])).size === 2 * tokens.length,
    'Each symbol and each address may be listed once.',
  ),
)

export interface EvmSettings {
  tokens: Setting<Token[]>
  confirmations: Setting<number>
  feeCap: Setting<bigint>
  /** By skill, in base units of USDC. */
  prices: Setting<ReadonlyMap<string, bigint>>
}

export function defineEvmSettings({ settings }: Core, isTaken: (symbol: string) => boolean): EvmSettings {
  return {
    tokens: settings.define({
      key: 'evm_tokens',
      description: 'The ERC-20 tokens that the agent holds: `USDC=0x…,DAI=0x…:18`, with the decimals last.',
      schema: tokensSchema.refine(
        (tokens) => !tokens.some(({ symbol }) => isTaken(symbol)),
        'That symbol is in lez_tokens.',
      ),
      initial: [],
    }),
    confirmations: settings.define({
      key: 'evm_confirmations',
      description: 'How many blocks, its own included, must hold a transaction before the agent believes it.',
      schema: wholeNumber(1, 1000),
      initial: 6,
      tightens: (next, current) => next > current,
    }),
    feeCap: settings.define({
      key: 'evm_max_fee',
      description: 'The most that one EVM transaction may cost in fees, whoever asks for it.',
      schema: amountIn(ETH),
      initial: 10n ** 15n,
      tightens: (next, current) => next < current,
    }),
    prices: definePrices(settings, () => USDC),
  }
}
