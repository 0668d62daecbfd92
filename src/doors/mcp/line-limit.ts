import { Transform } from 'node:stream'

/** The MCP library closes the connection at a longer line than 10 MiB. No skill takes a tenth of that. */
export const MAX_LINE_BYTES = 8 * 1024 * 1024

const NEWLINE = 0x0a
const END_BYTES = 256
const ID = String.raw`"id"\s*:\s*(-?\d{1,15}|"[^"\\\p{Cc}]*")`
const PLAIN_FIELD = String.raw`"\w+"\s*:\s*"[^"\\]*"`
/** Clients write the id before the parameters or after them, with only short fields beside it. */
const LEADING_ID = new RegExp(String.raw`^\s*\{\s*(?:${PLAIN_FIELD}\s*,\s*)*${ID}`, 'u')
const TRAILING_ID = new RegExp(String.raw`[,{]\s*${ID}(?:\s*,\s*${PLAIN_FIELD})*\s*\}\s*$`, 'u')

/**
 * Passes on lines of up to `maxBytes`. Of a longer one it keeps only the two ends, and tells `onTooLong` the id of the
 * request, or `null` if neither end shows it.
 */
export function limitLines(maxBytes: number, onTooLong: (id: string | number | null) => void): Transform {
  let parts: Buffer[] = []
  let size = 0
  let head: string | undefined

  function take(part: Buffer): void {
    parts.push(part)
    size += part.length
    if (size <= maxBytes) return
    const kept = Buffer.concat(parts)
    head ??= kept.toString('utf8', 0, END_BYTES)
    parts = [kept.subarray(-END_BYTES)]
  }

  function endLine(stream: Transform): void {
    const line = Buffer.concat(parts)
    if (head === undefined) stream.push(line)
    else onTooLong(idOf(head, line.toString()))
    parts = []
    size = 0
    head = undefined
  }

  return new Transform({
    transform(chunk: Buffer, _, done) {
      for (let start = 0; start < chunk.length; ) {
        const end = chunk.indexOf(NEWLINE, start) + 1 || chunk.length
        take(chunk.subarray(start, end))
        if (chunk[end - 1] === NEWLINE) endLine(this)
        start = end
      }
      done()
    },
  })
}

function idOf(head: string, tail: string): string | number | null {
  const id = (LEADING_ID.exec(head) ?? TRAILING_ID.exec(tail))?.[1]
  if (id === undefined) return null
  return id.startsWith('"') ? id.slice(1, -1) : Number(id)
}
