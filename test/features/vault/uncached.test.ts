import { randomBytes } from 'node:crypto'
import { closeSync, constants, openSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { AgePayload, CHUNK_BYTES } from '../../../src/features/vault/age-payload.ts'
import { cipherOperations } from '../../../src/features/vault/cipher-operations.ts'
import { tempDir } from '../../support/core.ts'
import { writeTree } from '../../support/trees.ts'

// A file system refuses an uncached write that does not begin at a block, as some refuse all.
test.each([
  [0, 0],
  [1001, 0],
  [1001, 7],
])('content that ends %i bytes after a chunk is written whole from byte %i, past the cache or not', (rest, start) => {
  const [plain, fileKey, nonce] = [randomBytes(10 * CHUNK_BYTES + rest), randomBytes(16), randomBytes(16)]
  const payload = new AgePayload('seal', fileKey, nonce)
  const sealed = Buffer.concat([...payload.push(plain), ...payload.end()])
  const folder = writeTree(tempDir(), { sealed, opened: '' })
  const files = [
    openSync(join(folder, 'sealed'), 'r'),
    openSync(join(folder, 'opened'), constants.O_WRONLY),
    openSync(join(folder, 'opened'), constants.O_WRONLY | constants.O_DIRECT),
  ]
  const from = { file: files[0], start: 0, bytes: sealed.length }
  const conversion = { direction: 'open', fileKey, nonce, from, to: { file: files[1], uncached: files[2], start } }
  cipherOperations.convert(conversion, 10, Math.ceil(plain.length / CHUNK_BYTES))
  cipherOperations.convert(conversion, 0, 10)
  for (const file of files) closeSync(file)
  expect(readFileSync(join(folder, 'opened')).subarray(start).equals(plain)).toBe(true)
})
