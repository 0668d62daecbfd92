// What `npm run test:real` does when it cannot do its job. These need no real part.
import { spawnSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { tempDir } from '../support/core.ts'
import { findParts } from './parts.ts'

test('each part that is not named is named in the error', () => {
  expect(() => findParts({ LGX_BIN: ' ' })).toThrow(
    /LOGOSCORE_BIN is not set[\s\S]+LGX_BIN is not set[\s\S]+STORAGE_NODE_BIN/,
  )
})

test('a part that REAL_WITHOUT lists is not asked for', () => {
  expect(() => findParts({ REAL_WITHOUT: 'LOGOSCTL_BIN,LGX_BIN' })).toThrow(
    /LOGOSCORE_BIN is not set.*\n *LEZ_SEQUENCER_BIN/,
  )
})

test.each([
  ['LOGOSCORE_BIN', 'absent', 'ENOENT'],
  ['LEZ_WALLET_BIN', 'manifest.json', 'EACCES'],
  ['LEZ_SEQUENCER_BIN', 'other-program', 'its --help does not mention --listen-address'],
  ['LEZ_TOKEN_PROGRAM', 'other-program', 'it is not a RISC Zero program'],
  ['DELIVERY_MODULE_DIR', '.', 'it is the module lez_core'],
  ['LEZ_CORE_DIR', '.', 'its plugin cannot be opened'],
])('%s that names %s is unusable: %s', (variable, name, cause) => {
  const dir = tempDir()
  writeFileSync(join(dir, 'manifest.json'), JSON.stringify({ name: 'lez_core' }))
  writeFileSync(join(dir, 'other-program'), '#!/bin/sh\necho Hello\n', { mode: 0o755 })
  const problem = new RegExp(`${variable} is .*, which cannot be used as .*${cause}`)
  expect(() => findParts({ [variable]: join(dir, name) })).toThrow(problem)
})

test('nothing runs where no network namespace can be made', () => {
  const { status, stderr } = spawnSync(process.execPath, ['test/real/run.mjs'], { env: { PATH: tempDir() } })
  expect([status, String(stderr)]).toEqual([1, expect.stringContaining('cannot be kept on loopback')])
})
