import { join } from 'node:path'
import { describe, inject, test } from 'vitest'
import { USE_CASES } from '../../src/doors/cli/demo/use-cases.ts'
import { ENDPOINTS } from './endpoints.ts'
import { stageAt } from './stage.ts'
import { liveVenue } from './venue.ts'

// The owner runs outside Logos Core, so it needs a messaging node.
describe.skipIf(!ENDPOINTS.messagingUrl)('use case (needs LIVE_MESSAGING_URL)', () => {
  for (const { name, play } of USE_CASES) {
    test(name, async ({ task }) => {
      const dir = join(inject('dir'), name)
      const venue = await liveVenue(dir)
      const stage = await stageAt(venue, dir)
      try {
        await play(stage)
      } finally {
        const chain = venue.network === 'local' ? 'simulated: play money, no proofs' : 'logos'
        const storage = ENDPOINTS.storageUrl ? 'LIVE_STORAGE_URL' : 'embedded'
        Object.assign(task.meta, { chain, storage }, await stage.record())
      }
    })
  }
})
