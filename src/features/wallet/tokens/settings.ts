import * as z from 'zod'
import { ETH, LEZ, USDC } from '../../../base/values/amount.ts'
import { jsonText, parsedBy, wholeNumber } from '../../../base/values/schemas.ts'
import type { Token, TokenProgram } from '../../../networks/tokens.ts'

/** Each has a loop of its own that reads the chain. */
export const MAX_TOKENS = 16

const RESERVED = [LEZ, ETH, USDC].flatMap((asset) => [asset, ...(asset.smallUnits ?? [])])

export const tokenSchemaFor = ({ parseAccount }: Pick<TokenProgram, 'parseAccount'>) =>
  z.strictObject({
    symbol: z
      .string()
      .trim()
      .toUpperCase()
      .regex(/^(?!E\d+$)[A-Z][A-Z0-9]{1,15}$/, 'Expected a symbol of 2 to 16 letters and digits, such as ACORN.')
      .refine((symbol) => RESERVED.every((unit) => unit.symbol.toUpperCase() !== symbol), 'That symbol is taken.'),
    definition: z
      .string('Give the account that defines it, as in ACORN=Public/<id>:2.')
      .transform(parsedBy(parseAccount)),
    decimals: z
      .union([z.string(), z.number()], 'Give its decimals, as in ACORN=Public/<id>:2.')
      .pipe(wholeNumber(0, 36)),
  })

/** Reads a list in JSON, or `ACORN=Public/<id>:2,OAK=Public/<id>:0`. */
export const tokenListSchemaFor = (program: Pick<TokenProgram, 'parseAccount'>): z.ZodType<Token[]> =>
  z.preprocess(
    (given) =>
      typeof given === 'string' && !/^\s*\[/.test(given)
        ? given
            .split(',')
            .filter((token) => token.trim() !== '')
            .map((token) => {
              const [, symbol, definition, decimals] = /^([^=]*)(?:=([^:]*))?(?::(.*))?$/s.exec(token) ?? []
              return { symbol, definition, decimals }
            })
        : given,
    jsonText(z.array(tokenSchemaFor(program)).max(MAX_TOKENS)).refine(
      (tokens) => new Set(tokens.flatMap(({ symbol, definition }) => [symbol, definition])).size === 2 * tokens.length,
      'Each symbol and each definition may be listed once.',
    ),
  )
