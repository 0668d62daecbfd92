import { randomBytes } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { systemClock } from '../../src/base/async/clock.ts'
import { RestStorage } from '../../src/networks/logos/storage/rest-storage.ts'
import { writeFiles } from '../support/skills.ts'
import { startStorageNode } from './stage/nodes.ts'
import { realStage } from './stage/stage.ts'

test('a paid task takes a file and gives one, across two storage nodes', async () => {
  const stage = await realStage()
  const { dir } = stage
  const sellersNode = await startStorageNode({ 'bootstrap-node': stage.storage.peerRecord })
  const skills_dir = writeFiles(join(dir, 'skills'), {
    'gzip.json': {
      name: 'gzip',
      description: 'Compresses a file.',
      command: ['gzip', '-1'],
      stdin: 'files',
      output: 'file',
      filename: 'packed.gz',
      price: { each: 1, bytes: 1_000_000 },
    },
  })
  const settings = { skills_dir, offers: 'gzip=50' }
  const [seller, buyer] = await Promise.all([
    stage.agent('seller', 0, settings, { connection: { storageUrl: sellersNode.url } }),
    stage.agent('buyer', 100, { per_tx_limit: 50 }),
  ])
  const content = randomBytes(5_000_000)
  writeFileSync(join(dir, 'original'), content)

  const flags = ['--file', join(dir, 'original'), '--output', join(dir, 'out')]
  const { result } = await buyer.cli('task', 'send', seller.address, 'gzip', ...flags)
  expect(result).toMatchObject({ state: 'completed', receipt: { amount: '5' }, saved: [{ name: 'packed.gz' }] })
  expect(gunzipSync(readFileSync(join(dir, 'out', 'packed.gz'))).equals(content)).toBe(true)

  const cidsOn = async ({ url }) => (await new RestStorage(url, systemClock).list()).map(({ cid }) => cid)
  await expect.poll(() => Promise.all([stage.storage, sellersNode].map(cidsOn))).toEqual([[], [result.files[0].cid]])
})
