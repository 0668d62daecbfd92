import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, inject, test } from 'vitest'
import { realStage } from './stage/stage.ts'

test('an agent deploys a real program', async () => {
  const stage = await realStage()
  const agent = await stage.agent('deployer', 0)
  // Every chain has the token program already. With one letter of a message changed, it is a new program.
  const binary = readFileSync(inject('parts').LEZ_TOKEN_PROGRAM)
  binary.write('o', binary.indexOf('Only Uninitialized'))
  mkdirSync(join(agent.home, 'files'), { recursive: true })
  writeFileSync(join(agent.home, 'files/token.bin'), binary)

  const { status, tx_hash } = await agent.call('program.deploy', { binary_path: 'token.bin' })
  expect([status, await stage.chain.sequencer.isIncluded(tx_hash)]).toEqual(['executed', true])
})
