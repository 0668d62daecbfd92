import { execFileSync } from 'node:child_process'
import { generateKeyPairSync } from 'node:crypto'
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { gunzipSync, gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { sha256 } from '../../lgx/manifest.ts'
import { pack, textFile, unpack, variantOf } from '../../lgx/package.ts'
import { readTar, writeTar } from '../../lgx/tar.ts'
import { installBundle } from '../../src/doors/cli/logoscore/install.ts'
import { tempDir } from '../support/core.ts'

const files = [{ ...textFile('B.so', 'x'), mode: 0o755 }, textFile('a.txt', 'hello\n'), textFile('a/b', '')]
const { privateKey: key } = generateKeyPairSync('ed25519')

async function packed(variants = ['linux-amd64'], options = {}, changes = {}) {
  const main = Object.fromEntries(variants.map((variant) => [variant, 'B.so']))
  const blank = { description: '', author: '', type: '', category: '', icon: '' }
  const manifest = { name: 'vec', version: '0.0.1', ...blank, dependencies: [], main, ...changes }
  return (await pack(manifest, variants, files, options)).archive
}
const manifestOf = async (bundle) => (await readTar(gunzipSync(bundle)))[0].content
const archiveOf = (entries) => gzipSync(Buffer.concat(writeTar(entries)))
const altered = async (bundle, path, change) =>
  archiveOf(
    (await readTar(gunzipSync(bundle))).map((file) =>
      file.path.endsWith(path) ? textFile(file.path, change(String(file.content))) : file,
    ),
  )

function saved(content) {
  const path = join(tempDir(), 'vec.lgx')
  writeFileSync(path, content)
  return path
}

describe('.lgx', () => {
  it("gives the bytes that upstream's lgx 53336d3 wrote for the same files", async () => {
    const bundle = await packed()
    expect(bundle.subarray(0, 10).toString('hex')).toBe('1f8b08000000000000ff')
    expect(JSON.parse(await manifestOf(bundle)).hashes).toEqual({
      'variants/linux-amd64': '022368abffb36e3358af7c605ec516c8a0173a18a4b7ec0b8075c857446a7697',
      variants: '58b7cc692806d3b64fcb60ddfc2a02520b5e40d87591ca5f7522733de5641011',
      root: '5f06723a7f8566c22ad3f97426da5783e89fa1549a8dcf584535dfd8ed554572',
    })
    expect(sha256(await manifestOf(bundle))).toBe('d446e711cd551ad9f1392f009045a89e160c9aab00ba86048983aacdfa0ed3d8')
    expect(sha256(gunzipSync(bundle))).toBe('ffa4ea57566ba00cdae4aff4ddad9cea2c1e0f2f99e823257014b5ac17004f2b')
    expect(JSON.parse(await manifestOf(await packed(['linux-amd64', 'linux-amd64-dev']))).hashes.root).toBe(
      '7d1b6bf88795123b99bbcd71e432866dfa48bcdf50633bcfabf42f185e42f354',
    )
  })

  it('is reproducible, signed too', async () => {
    expect(await packed(undefined, { key })).toEqual(await packed(undefined, { key }))
  })

  it.runIf(process.env.LGX_BIN)('has a signature that `lgx verify` accepts (needs LGX_BIN)', async () => {
    const env = { ...process.env, HOME: tempDir() }
    const printed = execFileSync(process.env.LGX_BIN, ['verify', saved(await packed(undefined, { key }))], { env })
    expect(printed.toString()).toContain('did:jwk:')
  })

  it('refuses a changed file, a changed manifest, a path that leads out, a cut and another platform', async () => {
    const bundle = await packed(undefined, { key })
    const open = (bytes, variant = 'linux-amd64') => unpack(bytes, variant)
    expect((await open(bundle)).signer).toMatch(/^did:jwk:/)
    await expect(open(await altered(bundle, 'a.txt', () => 'other'))).rejects.toThrow('do not match its hashes')
    await expect(
      open(await altered(bundle, 'manifest.json', (text) => text.replace('0.0.1', '0.0.2'))),
    ).rejects.toThrow('signature does not hold')
    await expect(open(archiveOf([textFile('variants/linux-amd64/../x', '')]))).rejects.toThrow(
      'no plain file inside it',
    )
    await expect(open(bundle.subarray(0, -20))).rejects.toThrow('no whole gzip file')
    await expect(open(bundle, 'linux-arm64')).rejects.toThrow('no linux-arm64 variant')
  })

  it('reads back any files, and refuses any archive that is cut short', async () => {
    const path = fc
      .array(fc.stringMatching(/^[a-zé]{1,25}$/), { minLength: 1, maxLength: 4 })
      .map((parts) => parts.join('/'))
    await fc.assert(
      fc.asyncProperty(path, fc.uint8Array({ maxLength: 1100, size: 'max' }), fc.nat(), async (path, bytes, cut) => {
        const entries = [{ path, mode: 0o644, content: Buffer.from(bytes) }]
        const tar = Buffer.concat(writeTar(entries))
        expect(await readTar(tar)).toEqual(entries)
        await expect(readTar(tar.subarray(0, cut % (tar.length - 1024)))).rejects.toThrow('cut short')
      }),
      { seed: 1 },
    )
  })

  it('installs with modes and without stale files, and only from the signer that was asked for', async () => {
    const base = tempDir()
    const file = saved(await packed([variantOf()], { key }, { type: 'core' }))
    const { path, signer } = await installBundle(file, { base })
    writeFileSync(join(path, 'stale'), '')
    await expect(installBundle(file, { base, signer: 'did:jwk:other' })).rejects.toMatchObject({ code: 'forbidden' })
    await installBundle(file, { base, signer })
    expect(existsSync(join(base, 'modules/vec/stale'))).toBe(false)
    expect(readFileSync(join(base, 'modules/vec/variant'), 'utf8')).toBe(variantOf())
    expect(statSync(join(path, 'B.so')).mode & 0o100).toBe(0o100)
  })
})
