import { assetNamed, decimalOf } from '../../base/values/amount.ts'
import type { Json } from '../../base/values/json.ts'
import { oneLine } from '../../base/values/text.ts'

/**
 * Prints rows for a spreadsheet. A cell that would be a formula there gets a `'` in front. Excel reads a file as UTF-8
 * only if it starts with a byte order mark, so there is one whenever that makes a difference.
 */
export async function printCsv(columns: string[], rows: (Json | undefined)[][]): Promise<void> {
  const { stringify } = await import('csv-stringify/sync')
  const cells = rows.map((row) => row.map((cell) => oneLine(String(cell ?? '')).trim()))
  const bom = cells.some((row) => /\P{ASCII}/u.test(row.join('')))
  // Where the semicolon separates cells, one inside a text would begin a cell of its own.
  const separated = cells.map((row) => row.map((cell) => cell.replace(/;(?=[\s"]*[=+@-])/g, ";'")))
  process.stdout.write(stringify([columns, ...separated], { bom, escape_formulas: true }))
}

/** An amount as a number of whole units, such as `1.5`. An asset whose decimals are unknown stays in base units. */
export function csvAmount(baseUnits: Json | undefined, symbol: Json = 'LEZ', decimals?: Json): string {
  const asset = assetNamed(String(symbol), typeof decimals === 'number' ? decimals : undefined)
  return asset ? decimalOf(BigInt(String(baseUnits)), asset) : String(baseUnits)
}
