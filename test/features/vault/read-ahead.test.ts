import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Thread } from '../../../src/base/async/threads.ts'
import { freeBuffers } from '../../../src/base/store/free-buffers.ts'
import { readAhead } from '../../../src/features/vault/folders/thread/read-ahead.ts'
import { tempDir } from '../../support/core.ts'
import { writeTree } from '../../support/trees.ts'

test.each([
  ['come from the disk', 1, 900],
  ['are in memory', 0, 0],
])('when files %s, each is passed on in order, and only those that wait are read ahead', (_, step, leastRead) => {
  let fsRead = 0
  vi.spyOn(process, 'resourceUsage').mockImplementation(() => ({ fsRead: step * ++fsRead }))
  const call = vi.spyOn(Thread.prototype, 'call').mockResolvedValue(undefined)
  onTestFinished(() => void vi.restoreAllMocks())
  const found = Array.from({ length: 2000 }, (_, index) => ({
    path: `${index}`,
    stats: { isFile: () => true, size: 1, isNew: index % 2 === 0 },
  }))
  const asked = () => call.mock.calls.flatMap(([, paths]) => paths)
  const passed = []
  let readFirst = 0
  for (const entry of readAhead('/root', found, ({ isNew }) => isNew)) {
    passed.push(entry)
    if (asked().includes(`/root/${entry.path}`)) readFirst++
  }
  expect(passed).toEqual(found)
  expect(readFirst).toBeGreaterThanOrEqual(leastRead)
  expect(asked()).toHaveLength(readFirst)
  expect(asked().filter((path) => /[13579]$/.test(path))).toEqual([])
  if (step === 0) expect(readFirst).toBe(0)
})

test('a reader passes over what it cannot read', async () => {
  const root = writeTree(tempDir(), { 'folder/file': 'text' })
  const reader = new Thread('reading-thread')
  onTestFinished(() => reader.end())
  const paths = [join(root, 'gone'), join(root, 'folder'), Buffer.from(join(root, 'folder/file'))]
  await expect(reader.call('read', paths)).resolves.toBeUndefined()
})

test('freed buffers are left empty', () => {
  const buffer = Buffer.alloc(65_536)
  freeBuffers([buffer, buffer.subarray(1)])
  expect(buffer.buffer.byteLength).toBe(0)
})
