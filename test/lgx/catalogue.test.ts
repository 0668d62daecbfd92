import { execFileSync } from 'node:child_process'
import { generateKeyPairSync } from 'node:crypto'
import { readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { writeBundles } from '../../lgx/bundle.ts'
import { parseCatalogueUrl } from '../../lgx/catalogue.ts'
import { sha256, signerOf } from '../../lgx/manifest.ts'
import { variantOf } from '../../lgx/package.ts'
import { ownKeyFile, readKey } from '../../lgx/signing-key.ts'
import { readTar } from '../../lgx/tar.ts'
import { packagePath } from '../../src/base/package.ts'
import { bundlesFolder } from '../support/bundles.ts'
import { tempDir } from '../support/core.ts'

const { LGX_BIN } = process.env
const out = bundlesFolder({ url: 'https://example.org/releases/v1', borrowsNode: true })
const inCatalogue = (name) => join(out, 'catalogue', name)
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'))
const listing = (name) => readJson(inCatalogue('index.json')).packages.find((found) => found.name === name).versions[0]
const TIME = expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/)

describe('the catalogue', () => {
  it('has the fields that Basecamp requires, and no file that it does not serve', () => {
    expect(readJson(inCatalogue('logos-repo.json'))).toMatchObject({
      schemaVersion: 1,
      name: 'logos-agent',
      displayName: 'Logos Agent',
      indexUrl: 'https://example.org/releases/v1/index.json',
      trustedSigners: [{ did: listing('agent').signature.did }],
    })
    expect(readJson(inCatalogue('index.json'))).toMatchObject({
      schemaVersion: 2,
      repositoryName: 'logos-agent',
      generatedAt: TIME,
    })
    expect(readdirSync(inCatalogue('')).sort()).toEqual([
      'SHA256SUMS',
      'agent.lgx',
      'agent_owner.lgx',
      'index.json',
      'logos-repo.json',
    ])
  })

  it.each(['agent', 'agent_owner'])('lists %s as it is in its file, for this platform only', async (name) => {
    const archive = readFileSync(inCatalogue(`${name}.lgx`))
    const [{ content: manifest }, { content: signature }] = await readTar(gunzipSync(archive))
    const { hashes } = JSON.parse(manifest)
    expect(listing(name)).toEqual({
      releasedAt: TIME,
      url: `https://example.org/releases/v1/${name}.lgx`,
      size: archive.length,
      sha256: sha256(archive),
      rootHash: hashes.root,
      manifest: JSON.parse(manifest),
      signature: JSON.parse(signature),
    })
    expect(signerOf(manifest, signature)).toBe(readJson(inCatalogue('logos-repo.json')).trustedSigners[0].did)
    expect(Object.keys(hashes)).toEqual(['root', 'variants', `variants/${variantOf()}`, `variants/${variantOf()}-dev`])
  })

  it("asks for no wallet on the owner's machine", () => {
    expect(listing('agent_owner').manifest.dependencies).toEqual(['delivery_module', 'storage_module', 'agent'])
    expect(listing('agent').manifest.dependencies).toEqual([])
    expect(readJson(packagePath('build/out/metadata.json')).optional_dependencies).toEqual([
      'storage_module',
      'delivery_module',
    ])
  })

  it.runIf(LGX_BIN)('says of a package what `lgx` says (needs LGX_BIN)', () => {
    const name = 'agent_owner'
    const env = { ...process.env, XDG_CONFIG_HOME: tempDir() }
    const lgx = (...args) => execFileSync(LGX_BIN, args, { env, encoding: 'utf8' })
    const file = inCatalogue(`${name}.lgx`)
    expect(JSON.parse(lgx('manifest', file, '--json'))).toEqual(listing(name).manifest)
    expect(JSON.parse(lgx('signature', file))).toEqual(listing(name).signature)
    lgx('keyring', 'add', 'our-publisher', readJson(inCatalogue('logos-repo.json')).trustedSigners[0].did)
    expect(lgx('verify', file)).toContain('our-publisher')
  })

  it.each(['http://example.org/', 'example.org', '', 'https://me:secret@example.org/', 'https://example.org/?v=1'])(
    'cannot be served at "%s"',
    (url) => {
      expect(() => parseCatalogueUrl(url)).toThrow('--url needs the https:// address of a folder')
    },
  )
})

describe('the signing key', () => {
  it("is made once, in the user's configuration, for the user's eyes only", async () => {
    const config = tempDir()
    vi.stubEnv('XDG_CONFIG_HOME', config)
    onTestFinished(() => void vi.unstubAllEnvs())
    const path = await ownKeyFile()
    const key = await readKey(path, [])
    expect(path).toBe(join(config, 'logos/keys/logos-agent.jwk'))
    expect(statSync(path).mode & 0o777).toBe(0o600)
    expect((await readKey(await ownKeyFile(), [])).equals(key)).toBe(true)
  })

  it('is refused inside the checkout or the output folder, also behind a link', async () => {
    const [folder, link] = [tempDir(), join(tempDir(), 'key.pem')]
    const inOutput = join(folder, 'key.pem')
    writeFileSync(inOutput, generateKeyPairSync('ed25519').privateKey.export({ format: 'pem', type: 'pkcs8' }))
    symlinkSync(inOutput, link)
    for (const keyFile of [inOutput, link, packagePath('package.json')]) {
      await expect(writeBundles({ out: folder, keyFile })).rejects.toThrow('could be committed or published')
    }
  })
})
