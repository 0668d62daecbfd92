import * as z from 'zod'
import { type Asset, parseAmount } from '../../base/values/amount.ts'
import { jsonText, parsedBy } from '../../base/values/schemas.ts'
import type { Setting, Settings } from '../gate/settings.ts'

/** By skill, in base units. */
export type Prices = Setting<ReadonlyMap<string, bigint>>

/** The setting for what offered skills cost in an asset other than LEZ, such as `usdc_prices`. */
export function definePrices(settings: Settings, asset: () => Asset): Prices {
  const { symbol } = asset()
  const priceSchema = z
    .union([z.string(), z.number()], `Expected an amount, such as "1.5 ${symbol}".`)
    .transform(parsedBy((given: string | number) => parseAmount(given, asset())))
    .refine((price) => price > 0n, 'A price must be above 0.')
  return settings.define<ReadonlyMap<string, bigint>>({
    key: `${symbol.toLowerCase()}_prices`,
    description: `What offered skills cost in ${symbol}: \`{"echo": "0.01 ${symbol}"}\` or \`echo=0.01 ${symbol}\`.`,
    schema: z
      .preprocess(pairsIn, jsonText(z.record(z.string(), priceSchema)))
      .transform(
        (prices) => new Map(Object.entries(prices).map(([skill, price]) => [skill.trim().toLowerCase(), price])),
      ),
    initial: new Map(),
    tightens: (next, current) => [...next].every(([skill, price]) => price === current.get(skill)),
  })
}

function pairsIn(given: unknown): unknown {
  if (typeof given !== 'string' || /^\s*\{/.test(given)) return given
  return Object.fromEntries((given.match(/[^,]*[^,\s]/g) ?? []).map((price) => price.split(/=(.*)/s)))
}
