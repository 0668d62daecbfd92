import { buffer } from 'node:stream/consumers'
import fc from 'fast-check'
import * as tar from 'tar-stream'
import { describe, expect, test } from 'vitest'
import { collect } from '../../../src/base/store/blocks.ts'
import { AgentError } from '../../../src/base/values/errors.ts'
import { pack, unpack } from '../../../src/features/backup/archive.ts'
import { FORMAT_1_LINE } from '../../../src/features/backup/format-1.ts'

const MIB = 1024 * 1024
const modified = new Date(0)

const inTar = (files) =>
  buffer(pack(files.map((file) => ({ ...file, size: file.content.length, modified, content: [file.content] }))))

function inFormat1(files) {
  const record = (type, body) => {
    const head = Buffer.alloc(5, type)
    head.writeUInt32BE(body.length, 1)
    return [head, body]
  }
  const records = files.flatMap(({ content, ...file }) => [
    ...record(1, Buffer.from(JSON.stringify(file))),
    ...record(2, content),
  ])
  return Buffer.concat([FORMAT_1_LINE, ...records])
}

/** An archive that our own writer would never make. */
function foreignTar(...members) {
  const archive = tar.pack()
  for (const [header, content = ''] of members) archive.entry(header, content)
  archive.finalize()
  return buffer(archive)
}

async function unpacked(bytes, step = bytes.length) {
  async function* batches() {
    for (let at = 0; at < bytes.length; at += step) yield [bytes.subarray(at, at + step)]
  }
  const files = []
  await unpack(batches(), async (file, content) => files.push({ ...file, content: await collect(content) }))
  return files
}

describe.each([
  ['tar', inTar],
  ['format 1', inFormat1],
])('%s', (_, packed) => {
  test('files come back as they went in, however the bytes are cut', async () => {
    const file = fc.record({
      path: fc
        .array(fc.oneof(fc.string({ unit: 'grapheme' }), fc.string({ size: 'max', maxLength: 200 })), { minLength: 1 })
        .map((names) => names.map((name) => `x${name.replaceAll('/', '\n')}`).join('/')),
      mode: fc.constantFrom(0o400, 0o600, 0o700),
      content: fc.uint8Array({ size: 'max', maxLength: 1100 }).map((bytes) => Buffer.from(bytes)),
    })
    await fc.assert(
      fc.asyncProperty(fc.array(file, { maxLength: 4 }), fc.integer({ min: 7, max: 2000 }), async (files, step) => {
        expect(await unpacked(await packed(files), step)).toEqual(files)
      }),
      { seed: 1 },
    )
  })

  test('arbitrary bytes are refused with a clear error', async () => {
    const empty = await packed([])
    const junk = fc.uint8Array({ minLength: 1, maxLength: 1100, size: 'max' })
    await fc.assert(
      fc.asyncProperty(junk, fc.boolean(), async (bytes, isMarked) => {
        await expect(unpacked(Buffer.concat(isMarked ? [empty, bytes] : [bytes]))).rejects.toThrow('no backup')
      }),
      { seed: 1 },
    )
  })

  test.each(['../x', '/x', 'files/../../x', './x', '', 'é\0b'])('the path %j is refused', async (path) => {
    await expect(unpacked(await packed([{ path, mode: 0o600, content: Buffer.of(1) }]))).rejects.toThrow('no backup')
  })

  test('a mode gives nothing to other users', async () => {
    const [file] = await unpacked(await packed([{ path: 'x', mode: 0o6777, content: Buffer.of(1) }]))
    expect(file.mode).toBe(0o700)
  })

  test("a file that is cut short is refused, and the source's own failure is kept", async () => {
    const cut = (await packed([{ path: 'x', mode: 0o600, content: Buffer.alloc(9000, 1) }])).subarray(0, 5000)
    await expect(unpacked(cut)).rejects.toThrow('no backup')
    const failure = new AgentError('damaged', 'Altered.')
    for (const start of [cut, await packed([])]) {
      async function* failing() {
        yield [start]
        throw failure
      }
      await expect(unpack(failing(), (_, content) => collect(content))).rejects.toBe(failure)
    }
  })
})

const manifest = [{ name: 'backup.json' }, '{"format":2}']

test.each([
  ['a symbolic link', [manifest, [{ name: 'files/a', type: 'symlink', linkname: 'b' }]]],
  ['a hard link', [manifest, [{ name: 'files/a', type: 'link', linkname: 'home.json' }]]],
  ['a named pipe', [manifest, [{ name: 'files/a', type: 'fifo' }]]],
  ['no backup.json', [[{ name: 'home.json' }, '{"format":2}']]],
  ['a newer format', [[{ name: 'backup.json' }, '{"format":3}']]],
  ['a huge backup.json', [[{ name: 'backup.json' }, '{"format":2}'.padEnd(MIB)]]],
  ['a huge header', [manifest, [{ name: 'x'.repeat(5 * MIB) }]]],
  ['nothing', []],
])('an archive with %s is refused', async (_, members) => {
  await expect(unpacked(await foreignTar(...members))).rejects.toThrow('no backup')
})

test('packing and unpacking read only a little ahead, and a block may be reused', async () => {
  let [readBytes, savedBytes, mostAheadBytes] = [0, 0, 0]
  function* blocks() {
    const block = Buffer.alloc(MIB)
    for (let index = 0; index < 64; index++) {
      readBytes += MIB
      yield block.fill(index)
    }
  }
  async function* batches() {
    for await (const part of pack([{ path: 'x', mode: 0o600, size: 64 * MIB, modified, content: blocks() }]))
      yield [part]
  }
  await unpack(batches(), async (_, content) => {
    for await (const [part] of content) {
      await new Promise((resolve) => setTimeout(resolve, 1))
      expect(part[0]).toBe(Math.floor(savedBytes / MIB))
      savedBytes += part.length
      mostAheadBytes = Math.max(mostAheadBytes, readBytes - savedBytes)
    }
  })
  expect(savedBytes).toBe(64 * MIB)
  expect(mostAheadBytes).toBeLessThanOrEqual(8 * MIB)
})

test('a failure to read a file ends the packing with that failure', async () => {
  const failure = new Error('The disk failed.')
  function* content() {
    yield Buffer.of(1)
    throw failure
  }
  await expect(buffer(pack([{ path: 'x', mode: 0o600, size: 2, modified, content: content() }]))).rejects.toBe(failure)
})
