import fc from 'fast-check'
import { expect, test } from 'vitest'
import { collect } from '../../../src/base/store/blocks.ts'
import { pack, unpack } from '../../../src/features/backup/archive.ts'

async function packed(files) {
  const parts = []
  for await (const part of pack(files.map((file) => ({ ...file, content: [file.content] })))) parts.push(part)
  return Buffer.concat(parts)
}

async function unpacked(bytes, step = bytes.length) {
  const batches = []
  for (let at = 0; at < bytes.length; at += step) batches.push([bytes.subarray(at, at + step)])
  const files = []
  await unpack(batches, async (file, content) => files.push({ ...file, content: await collect(content) }))
  return files
}

test('files come back as they went in, however the bytes are cut', async () => {
  const file = fc.record({
    path: fc.string({ unit: 'grapheme' }).map((name) => `files/x${name.replaceAll('/', '')}`),
    mode: fc.constantFrom(0o400, 0o600, 0o700),
    content: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  })
  await fc.assert(
    fc.asyncProperty(fc.array(file), fc.integer({ min: 1, max: 200 }), async (files, step) => {
      expect(await unpacked(await packed(files), step)).toEqual(files)
    }),
    { seed: 1 },
  )
})

test('arbitrary bytes are refused with a clear error', async () => {
  const magic = await packed([])
  await fc.assert(
    fc.asyncProperty(fc.uint8Array({ minLength: 1 }), fc.boolean(), async (bytes, isMarked) => {
      await expect(unpacked(Buffer.concat(isMarked ? [magic, bytes] : [bytes]))).rejects.toThrow('no backup')
    }),
    { seed: 1 },
  )
})

test.each(['../x', '/x', 'files/../../x', '', 'a\0b'])('the path %j is refused', async (path) => {
  await expect(unpacked(await packed([{ path, mode: 0o600, content: Buffer.of(1) }]))).rejects.toThrow('no backup')
})
