import { randomBytes } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import type { Storage } from '../../src/networks/logos/storage/port.ts'
import { tempDir } from './core.ts'

/** A well-formed CID that no test uploads. */
export const ABSENT_CID = 'zDvZRwzm96GWs25Ca8ohgHc9EQo53fk2FewCaWakmC2QgUGiuyLn'

/** A node that is down gives the same error code, so a file of one byte must be taken before and after. */
export async function expectEmptyFileRefused(storage: Storage) {
  const source = join(tempDir(), `${randomBytes(8).toString('hex')}.age`)
  const upload = (size) => {
    writeFileSync(source, randomBytes(size))
    return storage.upload(source)
  }
  await storage.remove(await upload(1))
  await expect(upload(0)).rejects.toMatchObject({ code: 'unavailable' })
  await storage.remove(await upload(1))
}

/**
 * What every storage back end must do. `open` is called inside each test. The tests upload only random bytes and
 * remove them again, so they can also run against a node that is in use.
 */
export function storageContract(name: string, open: () => Storage | Promise<Storage>) {
  async function setUp(size = 150_000) {
    const storage = await open()
    // With the node down this throws, so that no test can take that failure for the refusal that it expects.
    await storage.space()
    const dir = tempDir()
    const content = randomBytes(size)
    const fileName = `${randomBytes(8).toString('hex')}.age`
    const source = join(dir, fileName)
    writeFileSync(source, content)
    const upload = async (options = {}) => {
      const cid = await storage.upload(source, options)
      onTestFinished(() => storage.remove(cid))
      return cid
    }
    return { storage, dir, content, fileName, source, upload, target: join(dir, 'out') }
  }

  describe(`the storage contract: ${name}`, () => {
    test.each([1, 65_536, 3_000_001])('%i bytes come back whole, with progress both ways', async (size) => {
      const { storage, content, upload, target } = await setUp(size)
      const [up, down] = [[], []]
      const cid = await upload({ onProgress: (...step) => up.push(step) })
      await storage.download(cid, target, { onProgress: (...step) => down.push(step) })
      expect(readFileSync(target).equals(content)).toBe(true)
      for (const steps of [up, down]) {
        expect(steps.length).toBeGreaterThan(0)
        expect(steps.every(([done, total]) => done <= total && total === size)).toBe(true)
      }
    })

    test('the same bytes under the same name keep their CID', async () => {
      const { upload } = await setUp()
      expect(await upload()).toBe(await upload())
    })

    test('a stored file is listed and counted until it is removed', async () => {
      const { storage, fileName, upload } = await setUp()
      const cid = await upload()
      expect(await storage.has(cid)).toBe(true)
      expect(await storage.list()).toContainEqual({ cid, name: fileName, size: 150_000 })
      const { usedBytes, quotaBytes } = await storage.space()
      expect(usedBytes).toBeGreaterThanOrEqual(150_000)
      expect(quotaBytes).toBeGreaterThanOrEqual(usedBytes)
      await storage.remove(cid)
      expect(await storage.has(cid)).toBe(false)
      await storage.remove(cid)
    })

    test('content over maxBytes is refused before it is fetched', async () => {
      const { storage, upload, target } = await setUp()
      const cid = await upload()
      await expect(storage.download(cid, target, { maxBytes: 149_999 })).rejects.toMatchObject({
        code: 'limit_exceeded',
      })
      expect(existsSync(target)).toBe(false)
      await storage.download(cid, target, { maxBytes: 150_000 })
    })

    test('transfers at the same time do not mix, also of one CID', async () => {
      const { storage, dir } = await setUp()
      const contents = [1, 2, 3].map((factor) => randomBytes(70_000 * factor))
      const cids = await Promise.all(
        contents.map((content, index) => {
          writeFileSync(join(dir, `${index}.age`), content)
          return storage.upload(join(dir, `${index}.age`))
        }),
      )
      onTestFinished(async () => void (await Promise.all(cids.map((cid) => storage.remove(cid)))))
      await Promise.all([...cids, ...cids].map((cid, index) => storage.download(cid, join(dir, `out-${index}`))))
      for (let index = 0; index < 6; index++) {
        expect(readFileSync(join(dir, `out-${index}`)).equals(contents[index % 3])).toBe(true)
      }
    })

    test('an unknown CID is not found', { timeout: 180_000 }, async () => {
      const { storage, target } = await setUp()
      await expect(storage.download(ABSENT_CID, target)).rejects.toMatchObject({ code: 'not_found' })
    })

    test('a file whose content was removed under another name is still listed, and an upload mends it', async () => {
      const { storage, dir, content, upload, target } = await setUp()
      const cid = await upload()
      writeFileSync(join(dir, 'twin.age'), content)
      await storage.remove(await storage.upload(join(dir, 'twin.age')))
      expect(await storage.has(cid)).toBe(true)
      await expect(storage.download(cid, target, { signal: AbortSignal.timeout(3000) })).rejects.toThrow()
      await storage.download(await upload(), target)
      expect(readFileSync(target).equals(content)).toBe(true)
    })

    test('the node says whether others can reach it', async () => {
      const { storage } = await setUp()
      expect(['direct', 'relayed', 'unreachable', 'alone', 'unknown']).toContain(await storage.reach())
    })

    test('an empty file is refused', async () => expectEmptyFileRefused(await open()))

    test('a cancelled transfer ends with the reason', async () => {
      const { upload } = await setUp()
      const reason = new Error('Enough.')
      await expect(upload({ signal: AbortSignal.abort(reason) })).rejects.toBe(reason)
    })
  })
}
