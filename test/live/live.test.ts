import { execFile } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { systemClock } from '../../src/base/async/clock.ts'
import { LocalChain } from '../../src/networks/embedded/chain/chain.ts'
import { tempDir } from '../support/core.ts'
import { realNode } from '../support/nodes.ts'
import { testMachine } from '../support/processes.ts'
import { startStandInNode } from '../support/rest-node.ts'
import { serveSequencer } from '../support/sequencer-node.ts'
import { restStorageNode } from '../support/storage-nodes.ts'
import { WAKU_BIN } from '../support/waku-node.ts'

/** Runs the live suite with these endpoints only, whatever the user has named. */
async function runLive(endpoints: Record<string, string>, ...args: string[]) {
  const dir = tempDir()
  const { PATH, XDG_CACHE_HOME } = process.env
  const env = { PATH, XDG_CACHE_HOME, HOME: tempDir(), NO_COLOR: '1', LIVE_DIR: dir, ...endpoints }
  const command = ['node_modules/vitest/vitest.mjs', 'run', '--config', 'test/live/vitest.config.ts', ...args]
  const { stdout } = await promisify(execFile)(process.execPath, command, { env }).catch((failure) => failure)
  const reports = readdirSync(dir).map((run) => JSON.parse(readFileSync(join(dir, run, 'report.json'), 'utf8')))
  return { stdout, reports }
}

async function loopbackEndpoints(messagingUrl: string) {
  const chain = new LocalChain({ clock: systemClock })
  onTestFinished(() => chain.close())
  return {
    LIVE_MESSAGING_URL: messagingUrl,
    LIVE_STORAGE_URL: (await restStorageNode()).url,
    LIVE_SEQUENCER_URL: await serveSequencer(chain),
  }
}

test('with no endpoint named, the live suite does nothing', async () => {
  expect(await runLive({})).toEqual({ stdout: expect.stringContaining('No endpoint is named'), reports: [] })
})

test('with stand-ins and a funder, it reports hashes and timings, and no password', { timeout: 240_000 }, async () => {
  const { url } = await startStandInNode()
  const funder = testMachine().home('funder')
  await funder.up(['--fund=1000', '--per-tx-limit=1000', `--messaging-url=${url}`])
  const endpoints = { ...(await loopbackEndpoints(url.replace('//', '//me:hunter2@'))), LIVE_FUNDER_HOME: funder.path }
  const { stdout, reports } = await runLive(endpoints, '--testNamePattern=^LIVE_|alerter')
  expect(reports, stdout).toMatchObject([{ outcome: 'passed', endpoints: { messaging: url } }])
  expect(reports[0].tests.find(({ name }) => name.endsWith('alerter'))).toMatchObject({
    chain: expect.stringContaining('simulated'),
    steps: [{ at_seconds: expect.any(Number) }, {}],
    transactions: expect.arrayContaining([
      expect.objectContaining({ agent: 'payer', amount: '42', tx_hash: expect.stringMatching(/^[0-9a-f]{64}$/) }),
    ]),
  })
  expect(JSON.stringify(reports)).not.toContain('hunter2')
  expect((await funder.call('wallet.balance')).balance).toBe('900')
})

test.skipIf(!WAKU_BIN)(
  'all of it passes through a real go-waku node (needs WAKU_BIN)',
  { timeout: 900_000 },
  async () => {
    const { stdout, reports } = await runLive(await loopbackEndpoints((await realNode()).url))
    expect(new Set(reports[0].tests.map(({ state }) => state)), stdout).toEqual(new Set(['passed']))
  },
)
