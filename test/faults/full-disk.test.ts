import { execFileSync, spawn, spawnSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { describe, expect, onTestFinished, test } from 'vitest'
import { entryPath } from '../../src/base/package.ts'
import { testMachine } from '../support/processes.ts'
import { connectTo } from '../support/running.ts'

const MIB = 1024 * 1024
const canMount = spawnSync('unshare', ['-Urm', 'mount', '-t', 'tmpfs', 'tmpfs', '/mnt']).status === 0

/** A disk of 24 MiB that only `prefix` commands see at `folder`. It is gone with the process that holds it. */
async function smallDisk(folder) {
  const script = 'mount -t tmpfs -o size=24m tmpfs "$0" && echo mounted && exec cat'
  const holder = spawn('unshare', ['-Urm', 'sh', '-c', script, folder])
  onTestFinished(() => void holder.stdin.end())
  await once(holder.stdout, 'data')
  const seenHere = `/proc/${holder.pid}/root${folder}`
  const filler = join(seenHere, 'filler')
  return {
    seenHere,
    prefix: ['nsenter', '-U', '-m', '--preserve-credentials', '-t', `${holder.pid}`],
    fill: () => expect(() => writeFileSync(filler, Buffer.alloc(24 * MIB))).toThrow('ENOSPC'),
    makeRoom: () => rmSync(filler),
  }
}

/** A limit on the size of files, which needs no privileges. */
function sizeLimit(folder) {
  const prefix = ['prlimit', `--fsize=${24 * MIB}:`]
  return {
    seenHere: folder,
    prefix,
    fill(pid) {
      prefix[1] = '--fsize=4096:'
      execFileSync('prlimit', [prefix[1], `--pid=${pid}`])
    },
    makeRoom: () => prefix.splice(1, 1, `--fsize=${24 * MIB}:`),
  }
}

async function agentOn(makeDisk) {
  const machine = testMachine()
  const [folder, files] = ['disk', 'files'].map((name) => join(machine.dir, name))
  for (const path of [folder, files]) mkdirSync(path)
  const disk = await makeDisk(folder)
  const flags = ['--home', join(folder, 'home'), '--files-dir', files, '--fund', '1000', '--per-tx-limit', '1000']

  async function up() {
    const [command, ...args] = [...disk.prefix, process.execPath, entryPath('agent'), 'up', ...flags]
    const child = spawn(command, args, { env: machine.env })
    const ended = Promise.all([text(child.stderr), once(child, 'exit')]).then(([stderr, [code]]) => ({ stderr, code }))
    onTestFinished(async () => void (await Promise.all([child.kill('SIGKILL'), ended])))
    await Promise.race([once(child.stdout, 'data'), ended.then(({ stderr }) => Promise.reject(new Error(stderr)))])
    return { ...(await connectTo(join(disk.seenHere, 'home'))), pid: child.pid, ended }
  }

  const peer = machine.home('peer')
  const [agent, { address }] = await Promise.all([up(), peer.up(['--files-dir', files])])
  return { disk, files, up, agent, peer: { ...(await connectTo(peer.path)), address } }
}

describe.each([
  { name: 'a small tmpfs (skipped where none can be mounted)', makeDisk: smallDisk, skip: !canMount },
  { name: 'a file-size limit', makeDisk: sizeLimit, skip: false },
])('on $name', ({ makeDisk, skip }) => {
  test('a file that is too large is refused while other calls go on', { skip }, async () => {
    const { disk, files, agent, peer } = await agentOn(makeDisk)
    writeFileSync(join(files, 'large'), Buffer.alloc(40 * MIB))
    const { address } = await peer.call('storage.upload', { path: 'large' })
    await peer.call('storage.share', { address, recipient: (await agent.call('meta.status')).address })
    await expect.poll(async () => (await agent.call('storage.list')).objects).toHaveLength(1)

    let trying = true
    const writing = (async () => {
      while (trying) await agent.call('memory.remember', { text: randomBytes(400).toString('hex') })
    })()
    const refusals = [
      await agent.reply('storage.upload', { path: 'large' }),
      await agent.reply('storage.download', { address, path: 'copy' }),
    ]
    trying = false
    await writing
    const error = expect.stringMatching(/the disk is full|larger than the disk|file too large/)
    expect(refusals).toMatchObject([{ code: 'limit_exceeded', error }, { error }])
    const left = (folder) => readdirSync(join(disk.seenHere, 'home', folder))
    expect([left('vault/staging'), left('transit'), readdirSync(files)]).toEqual([[], [], ['large']])

    writeFileSync(join(files, 'fits'), Buffer.alloc(8 * MIB))
    expect(await agent.call('storage.upload', { path: 'fits' })).toMatchObject({ size: 8 * MIB })
  })

  test('a full disk stops the agent with the cause, and with room again nothing is lost', { skip }, async () => {
    const { disk, up, agent, peer } = await agentOn(makeDisk)
    const order = (amount) => ({ recipient: peer.address, amount, idempotency_key: `${amount}` })
    const { address } = await agent.call('storage.upload', { data: 'kept' })
    await agent.call('wallet.send', order(1))
    disk.fill(agent.pid)
    let amount = 1
    let reply: object
    do reply = await agent.reply('wallet.send', order(++amount))
    while (reply.ok)
    const cause = /could not be written.*Make room on the disk/
    expect(reply.error).toMatch(cause)
    expect(await agent.ended).toEqual({ code: 1, stderr: expect.stringMatching(cause) })
    await expect(up()).rejects.toThrow(/Make room on the disk|no space left/)

    disk.makeRoom()
    const again = await up()
    expect(await again.call('wallet.send', order(amount))).toMatchObject({ status: 'executed' })
    const paid = (amount * (amount + 1)) / 2
    expect(await again.call('wallet.balance')).toMatchObject({ balance: `${1000 - paid}` })
    await expect.poll(() => peer.call('wallet.balance')).toMatchObject({ balance: `${paid}` })
    expect(await again.call('storage.read', { address })).toMatchObject({ data: 'kept' })
  })
})
