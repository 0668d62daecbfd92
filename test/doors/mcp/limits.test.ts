import { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { limitLines } from '../../../src/doors/mcp/line-limit.ts'
import { PAGE_BYTES, splitText } from '../../../src/doors/mcp/pages.ts'

test('short lines pass, and a long one gives its id, however the stream is cut', async () => {
  const request = fc
    .record({ id: fc.oneof(fc.nat(), fc.uuid()), size: fc.constantFrom(0, 2000), isIdFirst: fc.boolean() })
    .map(({ id, size, isIdFirst }) => {
      const rest = { jsonrpc: '2.0', method: 'tools/call', params: { data: 'é'.repeat(size), id: 7 } }
      return { id, isLong: size > 0, line: `${JSON.stringify(isIdFirst ? { id, ...rest } : { ...rest, id })}\n` }
    })
  const property = fc.asyncProperty(fc.array(request), fc.integer({ min: 20, max: 5000 }), async (requests, step) => {
    const bytes = Buffer.from(requests.map(({ line }) => line).join(''))
    const chunks = Array.from({ length: Math.ceil(bytes.length / step) }, (_, at) =>
      bytes.subarray(at * step, (at + 1) * step),
    )
    const refused = []
    const passed = await text(Readable.from(chunks).pipe(limitLines(1000, (id) => refused.push(id))))
    expect(passed).toBe(requests.flatMap(({ isLong, line }) => (isLong ? [] : line)).join(''))
    expect(refused).toEqual(requests.flatMap(({ isLong, id }) => (isLong ? id : [])))
  })
  await fc.assert(property, { seed: 1, numRuns: 30 })
})

test('pages join to the whole text, and none is too long or cuts a character', () => {
  const property = fc.property(fc.string({ unit: 'binary', minLength: 1 }), (piece) => {
    const whole = piece.repeat(5000)
    const parts = splitText(whole)
    expect(parts.join('') === whole).toBe(true)
    expect(parts.every((part) => part.isWellFormed() && Buffer.byteLength(part) <= PAGE_BYTES)).toBe(true)
  })
  fc.assert(property, { seed: 1, numRuns: 30 })
})
