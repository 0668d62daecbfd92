import { AgentError } from './errors.ts'

export const MAX_AMOUNT = 2n ** 128n - 1n

/** A word that follows an amount. One of it is 10^`decimals` base units. */
export interface Unit {
  readonly symbol: string
  readonly decimals: number
}

/** A kind of money, such as `{ symbol: 'USDC', decimals: 6 }`. */
export interface Asset extends Unit {
  /** For tiny amounts, largest first. */
  readonly smallUnits?: readonly Unit[]
}

export const LEZ: Asset = {
  symbol: 'LEZ',
  decimals: 9,
  smallUnits: [
    { symbol: 'nanoLEZ', decimals: 0 },
    { symbol: 'lepta', decimals: 0 },
  ],
}

export const ETH: Asset = {
  symbol: 'ETH',
  decimals: 18,
  smallUnits: [
    { symbol: 'gwei', decimals: 9 },
    { symbol: 'wei', decimals: 0 },
  ],
}

export const USDC: Asset = { symbol: 'USDC', decimals: 6 }

/** A unit fits an amount that has at most this many zeros after the point. */
const MOST_LEADING_ZEROS = 3

const QUOTED = /^(["'])(.*)\1$/s
const BASE_UNITS = /^(\d{1,60})(?:\.0{0,2}|\.0{4,})?$/
const WITH_UNIT = /^([\d.,' ]{0,99}[\d.])\s*(\p{L}[\p{L}\d._-]{0,31})$/u
const DECIMAL = /^(?=\.?\d)(\d*)(?:\.(\d*))?$/

/**
 * Reads an amount of `asset` as a person writes it, exactly, and gives base units. `"1.5 LEZ"` and `"1.5lez"` are
 * 1500000000n, and a bare number is in base units. Another asset's unit is refused, as is anything that needs rounding.
 */
export function parseAmount(value: unknown, asset: Asset = LEZ): bigint {
  const [, number, symbol] = WITH_UNIT.exec(textOf(value)) ?? []
  if (number === undefined || symbol === undefined || /^e[-\d]+$/i.test(symbol)) {
    return wholeBaseUnits(value, `, such as 10, and has no unit, as in "1.5 ${asset.symbol}"`)
  }
  const unit = unitsOf(asset).find((known) => known.symbol.toLowerCase() === symbol.toLowerCase())
  if (!unit) throw refusal(value, `is in ${symbol}, and ${asset.symbol} is expected here`)
  const [, whole, fraction = ''] = DECIMAL.exec(number) ?? []
  if (whole === undefined) {
    throw refusal(value, `could be misread. Write a point for decimals and nothing between thousands: 1200.5 ${symbol}`)
  }
  if (/[1-9]/.test(fraction.slice(unit.decimals))) {
    throw refusal(value, `is finer than the smallest amount, ${formatAmount(1n, asset)}`)
  }
  return withinRange(value, BigInt(whole + fraction.slice(0, unit.decimals).padEnd(unit.decimals, '0')))
}

/**
 * Reads whole base units, and no unit: for what programs write. `10`, `"10"`, `" 10.0 "` and `'"10"'` are ten.
 * `1.000` is refused, because it is a thousand in much of the world.
 */
export function parseBaseUnits(value: unknown): bigint {
  return wholeBaseUnits(value, ', such as 10')
}

/** The unit that an amount is written in, as typed: `USDC` for `"2 USDC"`. A bare number has none. */
export function unitIn(value: unknown): string | undefined {
  return WITH_UNIT.exec(textOf(value))?.[2]
}

/** Base units for a person to read, never rounded: `1.5 LEZ`, or `25 nanoLEZ`. `parseAmount` reads it back. */
export function formatAmount(baseUnits: bigint | string, asset: Asset = LEZ): string {
  const amount = BigInt(baseUnits)
  if (amount < 0n) return `-${formatAmount(-amount, asset)}`
  const fits = ({ decimals }: Unit): boolean => String(amount).length >= decimals - MOST_LEADING_ZEROS
  const unit = amount === 0n ? asset : (unitsOf(asset).find(fits) ?? asset)
  return `${decimalOf(amount, unit)} ${unit.symbol}`
}

/** The asset that a result names. Without `decimals`, only a well-known one is found. */
export function assetNamed(symbol: string, decimals?: number): Asset | undefined {
  const known = [LEZ, ETH, USDC].find((asset) => asset.symbol === symbol)
  return decimals === undefined || decimals === known?.decimals ? known : { symbol, decimals }
}

/** Like `formatAmount`, for an asset that is known by its symbol. */
export function formatAmountOf(baseUnits: bigint | string, symbol: string, decimals?: number): string {
  const asset = assetNamed(symbol, decimals)
  return asset ? formatAmount(baseUnits, asset) : `${baseUnits} base units of ${symbol}`
}

/** Base units as a plain number of `unit`, such as `1.5`. */
export function decimalOf(amount: bigint, { decimals }: Unit): string {
  if (amount < 0n) return `-${decimalOf(-amount, { decimals, symbol: '' })}`
  const digits = String(amount).padStart(decimals + 1, '0')
  const point = digits.length - decimals
  const fraction = digits.slice(point).replace(/0+$/, '')
  return fraction === '' ? digits.slice(0, point) : `${digits.slice(0, point)}.${fraction}`
}

function unitsOf(asset: Asset): Unit[] {
  return [asset, ...(asset.smallUnits ?? [])]
}

function textOf(value: unknown): string {
  const isScalar = typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint'
  return isScalar ? String(value).trim().replace(QUOTED, '$2') : ''
}

function wholeBaseUnits(value: unknown, advice: string): bigint {
  if (typeof value === 'number' && value > Number.MAX_SAFE_INTEGER) {
    throw refusal(value, 'is too large to be exact as a number; pass it as a string')
  }
  const digits = BASE_UNITS.exec(textOf(value))?.[1]
  if (digits === undefined) throw refusal(value, `is not a whole, non-negative number of base units${advice}`)
  return withinRange(value, BigInt(digits))
}

function withinRange(value: unknown, amount: bigint): bigint {
  if (amount > MAX_AMOUNT) throw refusal(value, 'is over the largest amount, 2^128 - 1 base units')
  return amount
}

function refusal(value: unknown, problem: string): AgentError {
  return new AgentError('invalid_argument', `The amount ${String(value).slice(0, 60)} ${problem}.`)
}

export function least(first: bigint, ...others: bigint[]): bigint {
  let lowest = first
  for (const amount of others) if (amount < lowest) lowest = amount
  return lowest
}

export function greatest(first: bigint, ...others: bigint[]): bigint {
  let highest = first
  for (const amount of others) if (amount > highest) highest = amount
  return highest
}

export function sumOf(amounts: readonly bigint[]): bigint {
  return amounts.reduce((sum, amount) => sum + amount, 0n)
}
