import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Decrypter, Encrypter } from 'age-encryption'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { collect } from '../../../src/base/store/blocks.ts'
import { maxSealedBytes, seal, unseal } from '../../../src/features/vault/age.ts'
import { ageRecipientOf, ageSecretKeyOf } from '../../../src/features/vault/age-keys.ts'
import { createParcels } from '../../../src/features/vault/parcels.ts'
import { newIdentity, tempDir, testCore } from '../../support/core.ts'
import { embeddedStorage } from '../../support/storage-nodes.ts'
import { ageToolDecrypt, hasAgeTool } from '../../support/vaults.ts'

const identity = newIdentity()
const [recipient, secret] = [ageRecipientOf(identity.address), ageSecretKeyOf(identity)]
const SIZES = [0, 1, 65_535, 65_536, 65_537, 131_072, 200_000]

const sealed = async (blocks) => collect((await seal(blocks, [recipient])).batches)

function cut(bytes, points) {
  const edges = [0, ...points.map((point) => point % (bytes.length + 1)).sort((a, b) => a - b), bytes.length]
  return edges.slice(1).map((end, index) => bytes.subarray(edges[index], end))
}

test.each(SIZES)('%i bytes pass both ways with the age-encryption library', async (size) => {
  const plain = randomBytes(size)
  const [encrypter, decrypter] = [new Encrypter(), new Decrypter()]
  encrypter.addRecipient(recipient)
  decrypter.addIdentity(secret)
  const ours = await sealed([plain])
  expect(ours.length).toBeLessThanOrEqual(maxSealedBytes(size))
  expect(plain.equals(await decrypter.decrypt(ours))).toBe(true)
  expect(plain.equals(await collect(unseal([await encrypter.encrypt(plain)], [secret])))).toBe(true)
})

test.skipIf(!hasAgeTool).each(SIZES)('%i bytes pass both ways with the stock age tool', async (size) => {
  const plain = randomBytes(size)
  const path = join(tempDir(), 'file.age')
  writeFileSync(path, await sealed([plain]))
  expect(ageToolDecrypt(secret, path).equals(plain)).toBe(true)
  const theirs = execFileSync('age', ['-r', recipient], { input: plain })
  expect(plain.equals(await collect(unseal([theirs], [secret])))).toBe(true)
})

test('where blocks end makes no difference', async () => {
  const points = fc.array(fc.oneof(fc.nat(300_000), fc.nat(300), fc.constantFrom(65_536, 131_072)))
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...SIZES), points, async (size, at) => {
      const plain = randomBytes(size)
      const opened = await collect(unseal(cut(await sealed(cut(plain, at)), at), [secret]))
      expect(opened.equals(plain)).toBe(true)
    }),
    { seed: 1, numRuns: 40 },
  )
})

test('any cut, changed or added byte is refused', async () => {
  const { fileKey, batches } = await seal([randomBytes(140_000)], [recipient])
  const whole = await collect(batches)
  const chunkEnds = [1, 2].map((chunks) => whole.length - (140_000 + 48) + chunks * 65_552)
  const place = fc.oneof(fc.nat(250), fc.nat(whole.length - 1), fc.constantFrom(...chunkEnds))
  await fc.assert(
    fc.asyncProperty(place, fc.constantFrom('cut', 'change', 'add'), async (at, harm) => {
      const middle = {
        cut: [],
        change: [Buffer.of(whole[at] ^ 1), whole.subarray(at + 1)],
        add: [Buffer.of(whole[at] ^ 1), whole.subarray(at)],
      }
      await expect(collect(unseal([whole.subarray(0, at), ...middle[harm]], [fileKey]))).rejects.toMatchObject({
        code: expect.stringMatching(/damaged|locked/),
      })
    }),
    { seed: 1 },
  )
})

test('a parcel opens only whole, with its key and at its size, until it is discarded', async () => {
  const { storage } = embeddedStorage()
  const [sender, receiver] = [createParcels(testCore(), storage), createParcels(testCore(), storage)]
  const bytes = randomBytes(2_500_000)
  const parcel = await sender.put(bytes)
  expect(bytes.equals(await receiver.get(parcel))).toBe(true)
  const refusals = [
    { key: randomBytes(16).toString('base64') },
    { size: bytes.length + 1 },
    { size: 10 },
    { cid: '../x' },
  ]
  const codes = await Promise.all(refusals.map((lie) => receiver.get({ ...parcel, ...lie }).catch(({ code }) => code)))
  expect(codes).toEqual(['locked', 'damaged', 'limit_exceeded', 'invalid_argument'])
  await sender.discard(parcel)
  await expect(receiver.get(parcel)).rejects.toMatchObject({ code: 'not_found' })
})

test("a parcel from another node does not stay on the receiver's", async () => {
  const [far, near] = [embeddedStorage(), embeddedStorage()]
  const parcel = await createParcels(testCore(), far.storage).put(randomBytes(100))
  near.bus.intercept = async ({ method }, proceed) => {
    if (method !== 'downloadManifest') return proceed()
    const path = join(tempDir(), far.node.content.find(parcel.cid).filename)
    await far.storage.download(parcel.cid, path)
    await near.node.content.put(path, 65_536, {})
    return proceed()
  }
  expect(await createParcels(testCore(), near.storage).get(parcel)).toHaveLength(100)
  expect([await near.storage.has(parcel.cid), await far.storage.has(parcel.cid)]).toEqual([false, true])
})
