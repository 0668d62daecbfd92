import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { tempDir } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'

test('two agent processes talk over the relay, and a message waits for one that was killed', async () => {
  const machine = testMachine()
  const [a, b] = [machine.home('a'), machine.home('b')]
  const [, { address, kill }] = await Promise.all([a.up(), b.up()])
  const texts = async () => (await b.call('messaging.inbox')).messages.map(({ message }) => message)
  await a.call('messaging.send', { recipient: address, message: 'first' })
  await expect.poll(texts).toEqual(['first'])
  await kill()
  const large = 'é'.repeat(80_000)
  const params = join(tempDir(), 'large.json')
  writeFileSync(params, JSON.stringify({ recipient: address, message: large }))
  await a.json('call', 'messaging.send', `@${params}`)
  await b.up()
  await expect.poll(texts).toEqual(['first', large])
})

test('an agent listens on a TCP port only with --listen', async () => {
  const { home } = testMachine()
  const running = await Promise.all([home('a').up(), home('b').up(['--listen', '127.0.0.1:0'])])
  await home('b').json('health')
  expect(running.map(({ child }) => tcpSocketsOf(child.pid).length)).toEqual([0, 1])
})

function tcpSocketsOf(pid) {
  const stats = (descriptor) => statSync(`/proc/${pid}/fd/${descriptor}`, { throwIfNoEntry: false })
  const sockets = readdirSync(`/proc/${pid}/fd`)
    .map(stats)
    .filter((file) => file?.isSocket())
  const inodes = readFileSync(`/proc/${pid}/net/tcp`, 'utf8')
    .split('\n')
    .map((line) => line.trim().split(/ +/)[9])
  return inodes.filter((inode) => sockets.some(({ ino }) => String(ino) === inode))
}
