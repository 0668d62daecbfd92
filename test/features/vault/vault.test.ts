import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import {
  appendFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { DAY_MS, HOUR_MS, SECOND_MS, systemClock } from '../../../src/base/async/clock.ts'
import { restoredCell } from '../../../src/base/store/restored.ts'
import { ageSecretKeyOf } from '../../../src/features/vault/age-keys.ts'
import { MAX_OFFERS } from '../../../src/features/vault/shares.ts'
import { RestStorage } from '../../../src/networks/logos/storage/rest-storage.ts'
import { newIdentity, operator, tempDir, withOwner } from '../../support/core.ts'
import { ABSENT_CID } from '../../support/storage-contract.ts'
import { restStorageNode } from '../../support/storage-nodes.ts'
import { ageToolDecrypt, flipLastByte, hasAgeTool, testVault } from '../../support/vaults.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

const MIB = 1024 * 1024
const filesUnder = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true }).filter((one) => one.isFile())

describe('storing', () => {
  test.each([
    ['an empty file', Buffer.alloc(0)],
    ['a binary file', randomBytes(3 * MIB + 17)],
    ['a file of exactly one block', randomBytes(MIB)],
  ])('%s and an odd label come back byte for byte', async (_, content) => {
    const { call, folder } = await testVault()
    const label = `"Zoë's" résumé\n'); DROP TABLE vault_files; --`
    writeFileSync(join(folder, 'in'), content)
    const { address } = await call('storage.upload', { path: 'in', label })
    const saved = await call('storage.download', { cid: ` ${address}\n`, path: 'new/out' })
    expect(saved).toMatchObject({ size: content.length, label })
    expect(readFileSync(saved.path).equals(content)).toBe(true)
    expect((await call('storage.list')).objects).toMatchObject([{ address, label, size: content.length }])
    expect((await call('meta.status')).storage).toMatchObject({ files: 1, bytes: content.length })
  })

  test('data comes back as it went in: text as text, and anything else as base64', async () => {
    const { call, put, text, reply } = await testVault()
    for (const data of ['', '\ufeffline\r\n\0😀']) expect(await text(await put(data))).toBe(data)
    const { address } = await call('storage.upload', { data: '/w\nAB', encoding: 'base64' })
    expect(await call('storage.read', { address })).toMatchObject({ data: '/wAB', encoding: 'base64', size: 3 })
    expect((await reply('storage.upload', { data: 'no base64!', encoding: 'base64' })).code).toBe('invalid_argument')
  })

  test('1 MiB comes back as data, and one byte more needs a path', async () => {
    const { call, reply, folder } = await testVault()
    const outcomes = []
    for (const size of [MIB, MIB + 1]) {
      writeFileSync(join(folder, 'in'), 'x'.repeat(size))
      const { address } = await call('storage.upload', { path: 'in' })
      outcomes.push((await reply('storage.download', { address })).code)
    }
    expect(outcomes).toEqual([undefined, 'limit_exceeded'])
  })

  test('neither content nor label reaches the node', async () => {
    const { put, node, dir } = await testVault()
    await put('the secret content', 'the secret label')
    expect(node.content.all()).toMatchObject([{ filename: expect.stringMatching(/^[0-9a-f]{40}\.age$/) }])
    for (const file of filesUnder(dir))
      expect(readFileSync(join(file.parentPath, file.name)).includes('secret')).toBe(false)
  })

  test('bad input is named, and stores nothing', async () => {
    const { reply, call, put, folder, core } = await testVault()
    const address = await put('x')
    symlinkSync(core.home, join(folder, 'link'))
    execFileSync('mkfifo', [join(folder, 'pipe')])
    const cases = [
      ['storage.upload', {}, 'either path or data'],
      ['storage.upload', { path: 'a', data: 'b' }, 'either path or data'],
      ['storage.upload', { path: 'missing' }, 'no such file'],
      ['storage.upload', { path: 'pipe' }, 'not a regular file'],
      ['storage.upload', { path: '../agent.db' }, 'outside the files folder'],
      ['storage.upload', { path: 'link/agent.db' }, 'outside the files folder'],
      ['storage.upload', { data: '', label: 'x'.repeat(1025) }, 'label'],
      ['storage.download', { address: '../x' }, 'has the address or the label "../x"'],
      ['storage.download', { address: ABSENT_CID }, 'No storage node in reach'],
      ['storage.download', { address, path: '.' }, 'is a folder'],
      ['storage.download', { address, path: '../agent.db' }, 'outside the files folder'],
      ['storage.remove', { address: ABSENT_CID }, 'No file in the vault'],
      ['storage.share', { address, recipient: 'bob' }, 'neither an address'],
    ]
    for (const [skill, params, message] of cases) expect((await reply(skill, params)).error).toContain(message)
    expect((await call('storage.list')).total).toBe(1)
  })

  test('the longest label still leaves a header that opens', async () => {
    const { put, text } = await testVault()
    expect(await text(await put('x', '\0'.repeat(1024)))).toBe('x')
  })

  test('a file that changes while it is read is refused', async () => {
    const { reply, folder } = await testVault()
    const path = join(folder, 'in')
    writeFileSync(path, randomBytes(3 * MIB))
    utimesSync(path, 1, 1)
    const onProgress = ({ done }) => done === MIB && appendFileSync(path, 'more')
    expect((await reply('storage.upload', { path: 'in' }, operator, { onProgress })).code).toBe('conflict')
  })

  test('a file over the quota is refused before it is encrypted, and one under it is stored', async () => {
    const { reply, folder } = await testVault({ quotaBytes: 9 * MIB + 200 })
    const stages = new Set()
    const upload = (size) => {
      writeFileSync(join(folder, 'in'), Buffer.alloc(size))
      return reply('storage.upload', { path: 'in' }, operator, { onProgress: ({ stage }) => stages.add(stage) })
    }
    expect([(await upload(9 * MIB + 201)).code, [...stages]]).toEqual(['limit_exceeded', []])
    expect([(await upload(9 * MIB - 4096)).ok, [...stages]]).toEqual([true, ['encrypting', 'uploading']])
    expect((await upload(1)).code).toBe('limit_exceeded')
  })

  test('an upload cut halfway gives an error and no row, and a retry works', async () => {
    const { reply, call, node, folder, core } = await testVault()
    writeFileSync(join(folder, 'in'), randomBytes(4 * MIB))
    node.faults.upload = 'cut'
    expect((await reply('storage.upload', { path: 'in' })).error).toBe(
      'The upload failed (Connection reset). Try again.',
    )
    expect((await call('storage.list')).objects).toEqual([])
    expect(filesUnder(join(core.home, 'vault'))).toEqual([])
    node.faults.upload = undefined
    expect((await call('storage.upload', { path: 'in' })).size).toBe(4 * MIB)
  })

  test('a crash leaves a file either listed and whole, or gone', async () => {
    const vault = await testVault()
    const address = await vault.put('promised')
    const staging = join(vault.core.home, 'vault', 'staging')
    renameSync(vault.keptPath(address), join(staging, vault.node.content.find(address).filename))
    writeFileSync(join(staging, 'half-written.age'), 'x')
    await vault.storage.remove(address)
    const again = await vault.crashAndRestart()
    expect(await again.text(address)).toBe('promised')
    expect(readdirSync(staging)).toEqual([])
  })

  test('the next start removes the plaintext that a kill leaves in mid-download', async () => {
    const vault = await testVault()
    const address = await vault.put('x'.repeat(900_000))
    const target = join(tempDir(), 'out')
    const [disk, home] = [dirname(target), tempDir()]
    let leftover: string
    // What a kill would leave, taken while the file is being written.
    const onProgress = () => {
      if (leftover) return
      leftover = join(disk, readdirSync(disk)[0])
      vault.core.store.snapshot(join(home, 'agent.db'))
    }
    await vault.call('storage.download', { address, path: target }, operator, { handedPaths: [target], onProgress })
    renameSync(target, leftover)
    writeFileSync(join(disk, '.other.part'), 'not ours')
    await testVault({ home, identity: vault.core.identity })
    expect(readdirSync(disk)).toEqual(['.other.part'])
  })

  test('pages cover every file once, newest first', async () => {
    const { put, call } = await testVault()
    for (const label of 'abcde') await put('x', label)
    const labels = []
    let cursor: string | undefined
    do {
      const page = await call('storage.list', { limit: 2, cursor })
      labels.push(page.objects.map(({ label }) => label).join(''))
      cursor = page.next_cursor
    } while (cursor)
    expect(labels).toEqual(['ed', 'cb', 'a'])
  })

  test('without the module the agent runs, kept files open, and an upload and the doctor name it', async () => {
    const { put, text, reply, call, bus } = await testVault()
    const address = await put('kept')
    await bus.unload('storage_module')
    expect(await text(address)).toBe('kept')
    expect((await reply('storage.upload', { data: 'x' })).error).toContain('storage_module')
    expect((await call('meta.doctor')).findings[0]).toMatchObject({ check: 'storage', state: 'failed' })
  })

  test('it works over REST', async () => {
    const storage = new RestStorage((await restStorageNode()).url, systemClock)
    const { put, text, keptPath } = await testVault({ storage })
    const address = await put('over REST')
    rmSync(keptPath(address))
    expect(await text(address)).toBe('over REST')
  })
})

describe("the owner's key", () => {
  test.skipIf(!hasAgeTool)(
    'the stock tool opens every file for the present owner, and no new one for the last',
    async () => {
      const { core, put, keptPath, node } = await testVault()
      const unowned = await put('before any owner')
      const first = ageSecretKeyOf(withOwner(core).identity)
      const middle = await put('under the first')
      expect(String(ageToolDecrypt(first, node.content.pathOf(middle)))).toBe('under the first')
      const earlierKeys = (key) => String(ageToolDecrypt(key, join(core.home, 'vault', 'earlier-keys.age')))
      await expect.poll(() => earlierKeys(first)).toContain('AGE-SECRET-KEY-1')
      const allOfTheFirst = `${first}\n${earlierKeys(first)}`

      const second = ageSecretKeyOf(withOwner(core).identity)
      const last = await put('under the second')
      await expect.poll(() => earlierKeys(second)).toContain('AGE-SECRET-KEY-1')
      const opened = [unowned, middle, last].map((one) =>
        String(ageToolDecrypt(`${second}\n${earlierKeys(second)}`, keptPath(one))),
      )
      expect(opened).toEqual(['before any owner', 'under the first', 'under the second'])
      expect(() => ageToolDecrypt(allOfTheFirst, keptPath(last))).toThrow('no identity matched')
    },
  )

  test("the owner's home opens a file by its address alone, and a stranger's does not", async () => {
    const agent = await testVault()
    const { identity } = withOwner(agent.core)
    const address = await agent.put('for the owner')
    expect(await (await testVault({ embedded: agent, identity })).text(address)).toBe('for the owner')
    expect((await (await testVault({ embedded: agent })).reply('storage.download', { address })).code).toBe('locked')
  })
})

describe('upkeep', () => {
  test('after 31 days, and 62, the node still has the file under the same address', async () => {
    const clock = new VirtualClock()
    const { put, text, storage, core, keptPath } = await testVault({ clock })
    const address = await put('lasting')
    for (let round = 1; round <= 4; round++) {
      clock.jump(15.5 * DAY_MS)
      expect(await storage.has(address)).toBe(true)
      await nextRound(clock, () => core.counters.get('vault_renewals') === round)
    }
    rmSync(keptPath(address))
    expect(await text(address)).toBe('lasting')
  })

  test('a file that expired while the agent was off, or that the node lost, goes back at once', async () => {
    const clock = new VirtualClock()
    const vault = await testVault({ clock })
    const address = await vault.put('lasting')
    clock.jump(31 * DAY_MS)
    const { core, storage } = await vault.crashAndRestart()
    expect(await storage.has(address)).toBe(false)
    await nextRound(clock, () => core.counters.get('vault_renewals') === 1)
    await storage.remove(address)
    await nextRound(clock, () => core.counters.get('vault_renewals') === 2)
    expect(await storage.has(address)).toBe(true)
  })

  test('a clock that was a year ahead does not put renewal off', async () => {
    const clock = new VirtualClock()
    const { put, core } = await testVault({ clock })
    clock.jump(365 * DAY_MS)
    await put('x')
    clock.jump(-365 * DAY_MS)
    await nextRound(clock, () => core.counters.get('vault_renewals') === 1)
  })

  test('a rotten kept copy is mended from the node', async () => {
    const { put, text, keptPath } = await testVault()
    const address = await put('precious')
    const good = readFileSync(keptPath(address))
    flipLastByte(keptPath(address))
    expect(await text(address)).toBe('precious')
    expect(readFileSync(keptPath(address))).toEqual(good)
  })

  test('a lost file is reported once, and does not hold up the others', async () => {
    const clock = new VirtualClock()
    const { put, call, keptPath, storage, core, notices } = await testVault({ clock })
    const lost = await put('lost')
    await put('fine')
    rmSync(keptPath(lost))
    await storage.remove(lost)
    await nextRound(clock, () => core.counters.get('vault_renewals') === 1 && notices.length === 1)
    expect((await call('meta.doctor')).findings[1]).toMatchObject({
      state: 'failed',
      detail: expect.stringContaining(lost),
    })
  })

  test('a removal that the node misses is finished later', async () => {
    const clock = new VirtualClock()
    const { put, call, keptPath, bus, node } = await testVault({ clock })
    const address = await put('x')
    await bus.unload('storage_module')
    await call('storage.remove', { address })
    expect([existsSync(keptPath(address)), (await call('storage.list')).total]).toEqual([false, 0])
    bus.load('storage_module', node.module())
    expect(await call('storage.recover')).toEqual({ recovered: 0, failed: 0 })
    await nextRound(clock, () => node.content.all().length === 0)
  })

  test('the phrase alone finds its own files on the node, and no others', async () => {
    const lost = await testVault()
    const other = await testVault({ embedded: lost })
    const addresses = [await lost.put('one', 'first'), await lost.put('two', 'second'), await other.put('foreign')]
    await lost.call('storage.remove', { address: await lost.put('removed') })
    const before = (core) => restoredCell(core.store).set({ id: 'a', atMs: 0, from: 'phrase' })
    const found = await testVault({ embedded: lost, identity: lost.core.identity, before })
    expect(await found.call('storage.list')).toEqual(await lost.call('storage.list'))
    await lost.bus.unload('storage_module')
    expect([await found.text(addresses[0]), await found.text(addresses[1])]).toEqual(['one', 'two'])
  })
})

/** Moves the clock to the next round of upkeep, and holds it there while the round does its real work. */
async function nextRound(clock, isDone) {
  await clock.advance(clock.elapsedMs() === 0 ? SECOND_MS : HOUR_MS)
  await expect.poll(isDone).toBe(true)
}

describe('shares', () => {
  async function shared(content = 'shared text') {
    const sender = await testVault()
    const recipient = await testVault({ embedded: sender })
    const address = await sender.put(content, 'gift')
    await sender.call('storage.share', { address, to: recipient.core.identity.address.toUpperCase() })
    return { sender, recipient, address, ticket: sender.sent[0], from: sender.core.identity.address }
  }

  test.each(['cut', 'short', 'corrupt'])('a %s download leaves the older file, and nothing else', async (fault) => {
    const { recipient, address, ticket, from } = await shared('x'.repeat(500_000))
    recipient.offer(from, ticket)
    writeFileSync(join(recipient.folder, 'out'), 'older')
    recipient.node.faults.download = fault
    expect((await recipient.reply('storage.download', { address, path: 'out' })).code).toMatch(/unavailable|damaged/)
    expect(readdirSync(recipient.folder)).toEqual(['out'])
    expect(readFileSync(join(recipient.folder, 'out'), 'utf8')).toBe('older')
    expect(filesUnder(join(recipient.core.home, 'transit'))).toEqual([])
  })

  test('a stranger who offers the same address first, with a wrong key, spoils nothing', async () => {
    const { recipient, address, ticket, from } = await shared()
    recipient.offer(newIdentity().address, {
      ...ticket,
      label: 'lie',
      size: 1,
      key: randomBytes(16).toString('base64'),
    })
    recipient.offer(from, ticket)
    expect(await recipient.call('storage.download', { address })).toMatchObject({ data: 'shared text', label: 'gift' })
  })

  test('a file that is larger than its offer says is not fetched', async () => {
    const { recipient, address, ticket, from } = await shared('x'.repeat(500_000))
    recipient.offer(from, { ...ticket, size: 5 })
    expect((await recipient.reply('storage.download', { address, path: 'out' })).code).toBe('limit_exceeded')
  })

  test('a flood pushes out only its own offers, fetches nothing, and sends one notice', async () => {
    const { recipient, address, ticket, from } = await shared()
    recipient.offer(from, ticket)
    const calls = []
    recipient.bus.intercept = (call, proceed) => calls.push(call) && proceed()
    const flooder = newIdentity().address
    for (let count = 0; count < MAX_OFFERS + 5; count++) {
      recipient.offer(flooder, { ...ticket, cid: `${ABSENT_CID}${String(count).replaceAll('0', 'o')}` })
    }
    expect([(await recipient.call('storage.list')).total, calls, recipient.notices.length]).toEqual([MAX_OFFERS, [], 1])
    expect(await recipient.text(address)).toBe('shared text')
  })

  test("removing a share leaves the sender's copy on the node", async () => {
    const { recipient, address, ticket, from } = await shared()
    recipient.offer(from, ticket)
    await recipient.call('storage.remove', { address })
    expect([(await recipient.call('storage.list')).total, await recipient.storage.has(address)]).toEqual([0, true])
  })

  test('sharing puts back a file that the node has lost', async () => {
    const { sender, recipient, address } = await shared()
    await sender.storage.remove(address)
    await sender.call('storage.share', { address, recipient: recipient.core.identity.address })
    expect(await sender.storage.has(address)).toBe(true)
  })
})

describe('peers, where the skills are on offer', () => {
  async function offered() {
    const vault = await testVault()
    vault.core.settings.apply({ offers: 'storage.upload=0,storage.download=0,storage.list=0,storage.remove=0' })
    return { ...vault, peer: { kind: 'peer', address: newIdentity().address } }
  }

  test('a peer reaches its own files only, and no path', async () => {
    const { put, call, reply, peer } = await offered()
    const mine = await put('private')
    const { address } = await call('storage.upload', { data: 'theirs' }, peer)
    const other = { kind: 'peer', address: newIdentity().address }
    expect((await call('storage.list', {}, peer)).objects).toMatchObject([{ address }])
    expect((await call('storage.download', { address }, peer)).data).toBe('theirs')
    const refusals = [
      reply('storage.download', { address: mine }, peer),
      reply('storage.remove', { address: mine }, peer),
      reply('storage.download', { address }, other),
      reply('storage.upload', { path: join(tempDir(), 'x') }, peer),
      reply('storage.download', { address, path: 'x' }, peer),
      reply('storage.list', {}, { kind: 'peer', address: 'anonymous:a' }),
    ]
    const codes = (await Promise.all(refusals)).map(({ code }) => code)
    expect(codes).toEqual(['not_found', 'not_found', 'not_found', 'forbidden', 'forbidden', 'forbidden'])
  })

  test('peers share a bounded room, also when they come at once', async () => {
    const { core, reply, peer, put } = await offered()
    core.settings.apply({ storage_peer_bytes: 2 * 65_537 })
    const replies = await Promise.all([1, 2, 3].map(() => reply('storage.upload', { data: 'x' }, peer)))
    expect(replies.map(({ code }) => code)).toEqual([undefined, undefined, 'limit_exceeded'])
    expect(await put('the agent is not crowded out')).toMatch(/^z/)
  })
})
