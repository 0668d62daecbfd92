import { writeFileSync } from 'node:fs'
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
