import type { Json, JsonObject } from '../../base/values/json.ts'
import { oneLine } from '../../base/values/text.ts'
import { resultWithUnits } from '../../base/values/with-units.ts'
import type { Progress } from '../../core/gate/skill.ts'

/** Aligned columns. Each cell is kept to one line. */
export function formatTable(headings: readonly string[], rows: readonly (readonly (Json | undefined)[])[]): string {
  const lines = [...(headings.length > 0 ? [headings.map((text) => text.toUpperCase())] : []), ...rows].map((row) =>
    row.map(formatCell),
  )
  const widths: number[] = []
  for (const line of lines) {
    for (const [column, cell] of line.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length)
  }
  return lines
    .map((line) =>
      line
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n')
}

/** What a skill gave, with a unit on each amount. */
export function formatResult(skill: string, result: Json): string {
  return formatValue(resultWithUnits(skill, result))
}

/** Any result, readably: an object as names and values, a list of objects as a table. */
export function formatValue(value: Json): string {
  if (typeof value === 'string') return value
  if (isRows(value)) {
    const columns = [...new Set(value.flatMap((row) => Object.keys(row)))]
    return formatTable(
      columns,
      value.map((row) => columns.map((column) => row[column])),
    )
  }
  if (!isRecord(value)) return formatCell(value)
  const fields = flatten(value)
  const plain = fields.filter(([, field]) => !isRows(field))
  const tables = fields.flatMap(([name, field]) => (isRows(field) ? [`${name}:\n${formatValue(field)}`] : []))
  return [formatTable([], plain), ...tables].filter(Boolean).join('\n\n')
}

export function formatProgress({ stage, done, total }: Progress, elapsedMs: number): string {
  const seconds = `${Math.floor(elapsedMs / 1000)} s`
  if (done === undefined || !total) return `${stage}… ${seconds}`
  const share = Math.max(0, Math.min(1, done / total))
  return `${stage} [${'#'.repeat(Math.round(share * 24)).padEnd(24, '-')}] ${Math.floor(share * 100)}% ${seconds}`
}

function formatCell(value: Json | undefined): string {
  if (value === undefined || value === null) return '-'
  if (Array.isArray(value) && value.length === 0) return '(none)'
  return oneLine(typeof value === 'object' ? JSON.stringify(value) : String(value))
}

function flatten(record: JsonObject, prefix = ''): [string, Json][] {
  return Object.entries(record).flatMap(([name, field]): [string, Json][] => {
    if (field === undefined) return []
    return isRecord(field) ? flatten(field, `${prefix}${name}.`) : [[prefix + name, field]]
  })
}

function isRecord(value: Json): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

function isRows(value: Json): value is readonly JsonObject[] {
  return Array.isArray(value) && value.length > 0 && value.every(isRecord)
}
