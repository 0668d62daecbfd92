import { createHash } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { base58 } from '@scure/base'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { DAY_MS } from '../../../../src/base/async/clock.ts'
import { manifestCid, TreeHasher, treeCid } from '../../../../src/networks/embedded/storage/cid.ts'
import { tempDir } from '../../../support/core.ts'
import { embeddedStorage } from '../../../support/storage-nodes.ts'
import { VirtualClock } from '../../../support/virtual-clock.ts'

function fileOf(content, name = 'file.age') {
  const path = join(tempDir(), name)
  writeFileSync(path, content)
  return path
}

describe('CIDs', () => {
  test.each([
    // From the node's own tests.
    ['Hello World!', 'zDzSvJTf8JYwvysKPmG7BtzpbiAHfuwFMRphxm4hdvnMJ4XPJjKX'],
    // Computed from the node's source by another implementation; not checked against a node.
    ['a'.repeat(150_000), 'zDzSvJTf249QcFji3y1uguXM23YRxr9kAq8SjxwJrdj1xsshYrrr'],
  ])('tree %#', (text, cid) => {
    expect(treeCid(new TreeHasher(65_536).update(Buffer.from(text)).digest())).toBe(cid)
  })

  test('a manifest that a real node made', () => {
    const tree = base58.decode('zDzSvJTfCNaKhXraK4esp6DjXaHvn2RT6MJuysk5T5jephGXYccw'.slice(1)).slice(-32)
    expect(
      manifestCid({ tree, blockSize: 65_536, size: 28, filename: 'lp0008-upload.txt', mimetype: 'text/plain' }),
    ).toBe('zDvZRwzm6L91tfhtuGMSSt8ESiFX9eoHvWKfk2WczzaJCRUcUX4V')
  })

  test('an upload takes its name and type from the path', async () => {
    expect(await embeddedStorage().storage.upload(fileOf('Hello World!', 'hello_world.txt'))).toBe(
      'zDvZRwzm96GWs25Ca8ohgHc9EQo53fk2FewCaWakmC2QgUGiuyLm',
    )
  })

  test('the streamed tree equals one built layer by layer', () => {
    const sha = (...parts) => createHash('sha256').update(Buffer.concat(parts)).digest()
    fc.assert(
      fc.property(fc.array(fc.uint8Array({ minLength: 1, maxLength: 30 }), { minLength: 1 }), (pieces) => {
        const data = Buffer.concat(pieces)
        let layer = []
        for (let at = 0; at < data.length; at += 4) layer.push(sha(Buffer.concat([data.subarray(at, at + 4)], 4)))
        for (let bottom = 1; bottom || layer.length > 1; bottom = 0) {
          layer = layer.flatMap((left, at, all) =>
            at % 2 ? [] : [sha(left, all[at + 1] ?? Buffer.alloc(32), Buffer.of(bottom + (all[at + 1] ? 0 : 2)))],
          )
        }
        expect(pieces.reduce((hasher, piece) => hasher.update(piece), new TreeHasher(4)).digest()).toEqual(layer[0])
      }),
      { seed: 1 },
    )
  })
})

describe('the embedded node', () => {
  test('a file expires 30 days after its last upload; reading renews nothing', async () => {
    const clock = new VirtualClock()
    const { storage } = embeddedStorage({ clock })
    const [renewed, read] = [fileOf('renewed'), fileOf('read')]
    const cids = [await storage.upload(renewed), await storage.upload(read)]
    clock.jump(30 * DAY_MS - 1)
    await storage.upload(renewed)
    await storage.download(cids[1], join(tempDir(), 'out'))
    clock.jump(1)
    expect([await storage.has(cids[0]), await storage.has(cids[1])]).toEqual([true, false])
    expect((await storage.space()).usedBytes).toBe(65_536)
  })

  test('the quota counts whole blocks, a refused upload uses it up for 30 days, and a full node still renews', async () => {
    const clock = new VirtualClock()
    const { storage } = embeddedStorage({ clock, quotaBytes: 3 * 65_536 + 500 })
    await storage.upload(fileOf('x'))
    for (const tooMuch of [Buffer.alloc(2 * 65_536 + 1), 'y']) {
      await expect(storage.upload(fileOf(tooMuch))).rejects.toMatchObject({ code: 'limit_exceeded' })
    }
    clock.jump(DAY_MS)
    await storage.upload(fileOf('x'))
    expect((await storage.space()).usedBytes).toBe(3 * 65_536)
    clock.jump(29 * DAY_MS)
    expect((await storage.space()).usedBytes).toBe(65_536)
  })

  test('each member has a node of its own, which keeps what it fetches', async () => {
    const dir = tempDir()
    const [first, second, third] = ['a', 'b', 'c'].map((member) => embeddedStorage({ dir, member }).storage)
    const target = join(dir, 'out')
    const cid = await first.upload(fileOf('shared'))
    expect([await second.has(cid), await second.list(), (await second.space()).usedBytes]).toEqual([false, [], 0])
    await second.download(cid, target)
    expect((await second.space()).usedBytes).toBe(65_536)
    await first.remove(cid)
    await third.download(cid, target)
    expect(readFileSync(target, 'utf8')).toBe('shared')
    await Promise.all([second.remove(cid), third.remove(cid)])
    await expect(first.download(cid, target)).rejects.toMatchObject({ code: 'not_found' })
  })

  test('members still have the files of the one node that they shared in release 0.1.0', async () => {
    const { storage: shared, dir } = embeddedStorage()
    const cid = await shared.upload(fileOf('old'))
    const { storage } = embeddedStorage({ dir, member: 'a' })
    expect([await storage.has(cid), await storage.list()]).toMatchObject([true, [{ cid }]])
    await storage.remove(cid)
    expect(await storage.has(cid)).toBe(false)
  })

  test('another node on the folder sees the file as it was when uploaded', async () => {
    const { storage, dir } = embeddedStorage()
    const path = fileOf('before')
    const cid = await storage.upload(path)
    writeFileSync(path, 'after!')
    await embeddedStorage({ dir }).storage.download(cid, path)
    expect(readFileSync(path, 'utf8')).toBe('before')
  })

  test('it refuses calls before init, a second init, and a relative path', async () => {
    const { bus } = embeddedStorage()
    const call = (method, ...args) => bus.call('storage_module', method, args)
    expect(await call('space')).toMatchObject({ success: false, error: 'Storage context not initialized.' })
    expect([await call('init', '{'), await call('init', '{}'), await call('init', '{}')]).toEqual([false, true, false])
    expect(await call('uploadUrl', 'package.json', 65_536, true)).toMatchObject({
      error: 'File not found: package.json',
    })
  })
})
