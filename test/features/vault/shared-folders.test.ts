import { createHash, randomBytes } from 'node:crypto'
import * as fs from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { collect } from '../../../src/base/store/blocks.ts'
import { checkedEntries, lineOf, readEntries } from '../../../src/features/vault/folders/manifest.ts'
import { closeMember, memberBytes, membersOf } from '../../../src/features/vault/folders/tar.ts'
import { compress, decompress, framesIn } from '../../../src/features/vault/folders/thread/compression.ts'
import { keepRuleSchema } from '../../../src/features/vault/keep-rule.ts'
import { Transit } from '../../../src/features/vault/transit.ts'
import { testNetwork } from '../../support/agents.ts'
import { newIdentity, tempDir, testCore } from '../../support/core.ts'
import { readTree, writeTree } from '../../support/trees.ts'
import { testVault } from '../../support/vaults.ts'

const folder = (path) => `folder\t755\t1.000000\t0\t-\t-\t-\t${path}`
const link = (path, to) => `link\t777\t1.000000\t0\t-\t-\t${to}\t${path}`

test('a share gives the key to nothing but the path that was chosen', async () => {
  const sender = await testVault()
  const work = writeTree(join(sender.folder, 'work'), {
    'private/diary': 'SECRET',
    'trip/deleted': 'SECRET 2',
    'trip/map': 'north',
  })
  fs.linkSync(join(work, 'trip/map'), join(work, 'private/link'))
  await sender.call('storage.upload', { path: 'work' })
  fs.rmSync(join(work, 'trip/deleted'))
  writeTree(work, { 'trip/plan': 'walk' })
  await sender.call('storage.upload', { path: 'work' })
  const share = () => sender.call('storage.share', { address: 'work', only: 'trip', to: newIdentity().address })
  const { address } = await share()
  expect((await share()).address).toBe(address)
  await sender.call('storage.remove', { address: 'work', keep: 1 })

  const [ticket] = sender.sent
  const transit = new Transit(testCore(), sender.storage)
  const textOf = async (parcel) =>
    Array.from(framesIn([await transit.receive(parcel, {}, collect)]), (frame) => decompress(frame).toString()).join('')
  const manifest = await textOf(ticket)
  const packs = manifest.match(/^pack.*/gm).map((line) => line.split('\t'))
  const contents = await Promise.all(packs.map(([, , cid, , key, size]) => textOf({ cid, key, size: Number(size) })))
  const all = JSON.stringify(ticket) + manifest + contents.join('')
  expect(all).toMatch(/north[\s\S]+walk/)
  expect(all).not.toMatch(/SECRET|private|deleted|"work/)

  const recipient = await testVault({ embedded: sender })
  recipient.offer(sender.core.identity.address, ticket)
  expect((await recipient.call('storage.list')).objects).toMatchObject([{ address, label: 'trip', files: 2, size: 9 }])
  expect((await recipient.reply('storage.download', { address: 'trip', path: 'got' })).code).toBe('not_found')
  const { path } = await recipient.call('storage.download', { address, path: 'got' })
  expect(readTree(path)).toEqual({ map: 'north', plan: 'walk' })
})

test('a folder shared with a group reaches its members', async () => {
  const { agent } = testNetwork()
  const [alice, bob] = [await agent(), await agent()]
  const { group_id } = await alice.call('messaging.create_group', { members: [bob.address] })
  await bob.call('messaging.join', { group_id })
  writeTree(join(alice.home, 'files/team'), { 'a/b': 'for all' })
  await alice.call('storage.upload', { path: 'team' })
  const { address } = await alice.call('storage.share', { address: 'team', recipient: group_id })
  await expect.poll(async () => (await bob.call('storage.list')).total).toBe(1)
  expect((await bob.call('storage.read', { address, only: 'a/b' })).data).toBe('for all')
})

describe('a snapshot that someone else wrote by hand', () => {
  const hash = createHash('sha256').update('evil').digest('base64url')
  const file = (path, mode = '644', size = 4) => `file\t${mode}\t1.000000\t${size}\t-\t-\t0/${hash}\t${path}`

  async function offered() {
    const vault = await testVault()
    const transit = new Transit(testCore(), vault.storage)
    const members = Buffer.alloc(memberBytes(4))
    members.write('evil', 512)
    closeMember(members, 0, hash, 4)
    const pack = await transit.send([Buffer.from(compress(members))])
    async function restore(lines, summary = { files: 9, bytes: 99 }) {
      const head = ['snapshot\t1\t0', `pack\t0\t${pack.cid}\tx.age\t${pack.key}\t${pack.size}\t1024\t1024`, folder('.')]
      const parcel = await transit.send([Buffer.from(compress(Buffer.from(`${[...head, ...lines].join('\n')}\n`)))])
      vault.offer(newIdentity().address, { ...parcel, label: 'gift', folder: summary })
      return vault.reply('storage.download', { address: parcel.cid, path: 'target', overwrite: true })
    }
    return { vault, restore }
  }

  test('cannot leave its target, or hold more than it said', async () => {
    const { vault, restore } = await offered()
    const outside = tempDir()
    const replies = [
      await restore([folder('..'), file('../escaped')]),
      await restore([link('way', outside), file('way/escaped')]),
      await restore([link('way', `${outside}/escaped`), file('way')]),
      await restore([file('big')], { files: 1, bytes: 3 }),
      await restore([file('short', '644', 3)]),
    ]
    expect(replies.map(({ code }) => code)).toEqual(Array(5).fill('damaged'))
    expect([fs.readdirSync(outside), fs.readdirSync(vault.folder)]).toEqual([[], []])

    expect((await restore([link('way', outside)])).ok).toBe(true)
    expect((await restore([folder('way'), file('way/inside', '6777')])).ok).toBe(true)
    expect(fs.statSync(join(vault.folder, 'target/way/inside')).mode & 0o7777).toBe(0o755)
    expect(fs.readdirSync(outside)).toEqual([])
  })

  test('cannot write into a home that lies in its target', async () => {
    const { vault, restore } = await offered()
    const home = writeTree(join(vault.folder, 'target/home'), { 'home.json': '{}', 'recovery-phrase': 'words' })
    expect((await restore([folder('home'), file('home/recovery-phrase')])).code).toBe('forbidden')
    expect(readTree(home)['recovery-phrase']).toBe('words')
  })
})

describe('the parsers', () => {
  const check = (...property) => fc.assert(fc.property(...property), { seed: 17, numRuns: 300 })
  const bytes = fc.uint8Array({ minLength: 1, maxLength: 20 }).map((some) => Buffer.from(some).toString('latin1'))
  const orRefusal = (work) => {
    try {
      return work()
    } catch (error) {
      expect(error.code).toBe('damaged')
      return []
    }
  }

  test('any name and any link survive a manifest, on one line', () => {
    check(bytes, bytes, (path, content) => {
      const entry = {
        type: 'link',
        mode: '777',
        modified: '-1.500000',
        size: 0,
        stamp: '-',
        group: '-',
        content,
        path,
      } as const
      expect([...readEntries(lineOf(entry).split('\n'))]).toEqual([entry])
    })
  })

  test('each path that a manifest gets through lies directly in one of its own folders, and comes once', () => {
    const path = fc.array(fc.constantFrom('a', 'b', '.', '..', '', 'a\\0057b', '\\0056\\0056', 'a\\0000'), {
      minLength: 1,
      maxLength: 3,
    })
    const line = fc
      .tuple(fc.boolean(), path)
      .map(([isLink, names]) => (isLink ? link(names.join('/'), 'x') : folder(names.join('/'))))
    check(fc.array(line, { maxLength: 4 }), (lines) => {
      const entries = orRefusal(() => [...checkedEntries([folder('.'), ...lines])])
      const places = entries.map(({ path }) => join('/target', path))
      const folders = places.filter((_, index) => entries[index].type === 'folder')
      expect(places.slice(1).filter((place) => !folders.includes(join(place, '..')) || place.includes('\0'))).toEqual(
        [],
      )
      expect(new Set(places).size).toBe(places.length)
    })
  })

  test('a pack that is cut anywhere is read whole, and one that is altered is read or refused', () => {
    const frame = Buffer.alloc(2 * memberBytes(700), randomBytes(8))
    closeMember(frame, closeMember(frame, 0, 'a'.repeat(43), 700), 'b'.repeat(43), 600)
    const packed = Buffer.from(compress(frame))
    const lengthsIn = (parts) =>
      Array.from(framesIn(parts), (one) => Array.from(membersOf(decompress(one)), ({ piece }) => piece.length))
    check(fc.nat(packed.length - 1), fc.nat(255), (at, byte) => {
      expect(lengthsIn([packed.subarray(0, at), packed.subarray(at), packed])).toEqual([
        [700, 600],
        [700, 600],
      ])
      expect(orRefusal(() => lengthsIn([Buffer.from(packed).fill(byte, at, at + 1)])).length).toBeLessThan(2)
    })
  })

  test('a rule that is accepted means the same in its usual spelling', () => {
    const text = fc.array(fc.constantFrom('daily', 'Last', '=', ' ', ',', '3', '0', 'constructor', '-'), {
      maxLength: 6,
    })
    check(text, (parts) => {
      const rule = keepRuleSchema.safeParse(parts.join('')).data ?? 'last=1'
      expect(rule).toMatch(/^((daily|last)=[1-9]\d*,?)+$/)
      expect(keepRuleSchema.parse(rule)).toBe(rule)
    })
  })
})
