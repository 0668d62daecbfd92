import { join } from 'node:path'
import { describe, inject, test } from 'vitest'
import { USE_CASES } from '../../src/doors/cli/demo/use-cases.ts'
import { ENDPOINTS } from './endpoints.ts'
import { liveStage } from './stage.ts'

// The owner runs outside Logos Core, so it needs a messaging node.
describe.skipIf(!ENDPOINTS.messagingUrl)('use case (needs LIVE_MESSAGING_URL)', () => {
  for (const { name, play } of USE_CASES) {
    test(name, async ({ task }) => {
      const startedMs = performance.now()
      const steps: { at_seconds: number; text: string }[] = []
      const say = (text: string) => steps.push({ at_seconds: Math.round(performance.now() - startedMs) / 1000, text })
      const { stage, actors, network } = await liveStage(join(inject('dir'), name), say)
      try {
        await play(stage)
      } finally {
        const histories = [...actors].map(async ([agent, actor]) => {
          const { transactions } = await actor.call('wallet.history').catch(() => ({ transactions: [] }))
          return transactions.toReversed().map((transaction) => ({ agent, ...transaction }))
        })
        const chain = network === 'local' ? 'simulated: play money, no proofs' : 'logos'
        const storage = ENDPOINTS.storageUrl ? 'LIVE_STORAGE_URL' : 'embedded'
        Object.assign(task.meta, { chain, storage, steps, transactions: (await Promise.all(histories)).flat() })
      }
    })
  }
})
