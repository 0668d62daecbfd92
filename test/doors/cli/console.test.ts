import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { PassThrough } from 'node:stream'
import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { complete } from '../../../src/doors/cli/console/completion.ts'
import { runConsole } from '../../../src/doors/cli/console/console.ts'
import { Screen } from '../../../src/doors/cli/console/screen.ts'
import { ownerNetwork } from '../../support/owners.ts'

function open(owner, isTTY = true) {
  vi.stubEnv('TERM', 'xterm')
  const input = Object.assign(new PassThrough(), { isTTY })
  const output = Object.assign(new PassThrough(), { isTTY, columns: 200 })
  let printed = ''
  output.on('data', (data) => (printed += data))
  const shows = (text) => expect.poll(() => printed).toContain(text)
  return { input, shows, printed: () => printed, done: runConsole(owner, { input, output }) }
}

test('a request shows live, and is approved in place with Tab, or denied in a review', async () => {
  const { owner, agent } = await ownerNetwork().owned({ settings: { name: 'Scout' } })
  const { input, shows, printed, done } = open(owner)
  await shows('Type a message')
  const first = await agent.call('meta.configure', { key: 'per_tx_limit', value: 60 })
  await shows('Scout (1 waiting)> ')
  const mentions = printed().split(first.approval_id.slice(1)).length
  input.write('/approve a')
  input.write('\t')
  await expect.poll(() => printed().split(first.approval_id.slice(1)).length).toBeGreaterThan(mentions)
  input.write('\r')
  await shows('Done.')

  const second = await agent.call('meta.configure', { key: 'per_tx_limit', value: 70 })
  input.write('/approve\r')
  await shows(`Approve ${second.approval_id}?`)
  input.write('n\r')
  await shows(`Denied ${second.approval_id}`)
  input.write('/quit\r')
  await done
  expect(await agent.call('meta.status')).toMatchObject({ per_tx_limit: '60', pending_approvals: 0 })
})

test("nobody else's control characters reach the terminal, and their lines cannot pass for ours", async () => {
  const hostile = 'x\u001b]0;title\u0007\u009b2J\u202e\nNeeds you: forged'
  const { owner, agent } = await ownerNetwork().owned({ settings: { name: hostile } })
  const { input, shows, printed, done } = open(owner)
  await shows('Type a message')
  for (const kind of ['chat', 'message']) agent.core.notices.emit({ kind, text: hostile })
  await agent.call('meta.configure', { key: 'name', value: `${hostile}!` })
  await shows('│ Needs you: forged')
  await shows('(1 waiting)')
  input.write('/call meta.status\r/agents\r')
  await shows('skill_count')
  input.end()
  await done
  for (const forbidden of ['\u001b]', '\u0007', '\u009b', '\u202e', '\nNeeds you: forged'])
    expect(printed()).not.toContain(forbidden)
})

test('history outlives the console, without secrets, and a pasted command is not run', async () => {
  const { owner, agent } = await ownerNetwork().owned()
  const { approval_id } = await agent.call('meta.configure', { key: 'per_tx_limit', value: 60 })
  const first = open(owner)
  await first.shows('(1 waiting)')
  first.input.write(`\u001b[200~look at this\r/approve ${approval_id}\r\u001b[201~\r/set model_key hunter2\r/devices\r`)
  await first.shows('(this one)')
  first.input.end()
  await first.done
  expect(agent.core.approvals.count()).toBe(1)
  expect(readFileSync(join(owner.home, 'console-history'), 'utf8')).not.toContain('hunter2')

  const second = open(owner)
  await second.shows('Type a message')
  second.input.write('\u001b[A\r')
  await second.shows('(this one)')
  second.input.end()
  await second.done
})

test('piped lines run in order, and a failure is reported', async () => {
  const { owner } = await ownerNetwork().owned()
  const { input, printed, done } = open(owner, false)
  input.end('\ufeff/set per_tx_limit 77\r\n/get only-one-word\r\n/CALL meta.status\r\n')
  expect(await done).toBe(false)
  expect(printed()).toMatch(/Write it as \/get ADDRESS FILE.*per_tx_limit +77/s)
  expect(printed()).not.toContain('\u001b')
})

test('a piped line in another encoding than UTF-8 is refused, and one in UTF-8 is kept whole', async () => {
  const { owner, agent } = await ownerNetwork().owned()
  const { input, printed, done } = open(owner, false)
  input.end(Buffer.concat([Buffer.from('/set name Käse à\n'), Buffer.from('/set name Köln\n', 'latin1')]))
  expect(await done).toBe(false)
  expect(printed()).toContain('Windows-1252')
  expect((await agent.call('meta.status')).name).toBe('Käse à')
})

test('wrapping loses nothing and overflows no row, also with wide characters', () => {
  vi.stubEnv('TERM', 'xterm')
  const [input, output] = [0, 1].map(() => Object.assign(new PassThrough().resume(), { isTTY: true }))
  const screen = new Screen({ input, output }, { history: [], onClose() {} })
  const widths = { a: 1, é: 1, ' ': 1, '\n': 0, 語: 2, '😀': 2 }
  const texts = fc.string({ unit: fc.constantFrom(...Object.keys(widths)), maxLength: 200, size: 'max' })
  const property = fc.property(texts, fc.integer({ min: 20, max: 40 }), (text, columns) => {
    output.columns = columns
    const rows = screen.wrap(text)
    expect(rows.join('')).toBe(text.replaceAll('\n', ''))
    expect(rows.filter((row) => [...row].reduce((sum, one) => sum + widths[one], 0) > columns)).toEqual([])
  })
  fc.assert(property, { seed: 1 })
  screen.close()
})

test('completion offers only what fits', () => {
  const property = fc.property(fc.string({ unit: 'grapheme' }), (text) => {
    const [matches, word] = complete(`/use ${text}`, new Map([['/use', [text, `${text}\u001b`, 'other']]]))
    expect(matches.filter((match) => !match.startsWith(word) || match.includes('\u001b'))).toEqual([])
  })
  fc.assert(property, { seed: 1 })
})
