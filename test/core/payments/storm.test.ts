import fc from 'fast-check'
import { expect, it } from 'vitest'
import { RELEASE_NAMES, testEconomy } from '../../support/money.ts'

const fate = fc.record({
  drop: fc.boolean(),
  loseReply: fc.boolean(),
  delayMs: fc.constantFrom(0, 0, 1000, 5000, 40_000),
})
const move = fc.record({
  route: fc.constantFrom('shielded', 'public', 'call'),
  amount: fc.integer({ min: 1, max: 30 }),
  waitMs: fc.constantFrom(0, 300, 2000, 20_000),
  event: fc.constantFrom('nothing', 'income', 'kill', 'kill the agent alone'),
})

const TAKER = '99'.repeat(32)
const programs = {
  [TAKER]: ([pocket, signer]) => {
    pocket.balance += signer.balance
    signer.balance = 0n
  },
}

// For a longer hunt, set STORM_RUNS and STORM_SEED.
it.each(RELEASE_NAMES)(
  'accounts for every unit through drops, delays, lost replies and kills on %s',
  async (release) => {
    const storm = fc.asyncProperty(
      fc.array(move, { minLength: 6, maxLength: 6 }),
      fc.array(fate, { minLength: 15 }),
      async (moves, fates) => {
        const { agent, clock, chain, watch } = testEconomy({ release, programs })
        const payee = await agent()
        let payer = await agent({ notes: [20, 20, 20, 20, 20, 100], onDisk: true })
        let funds = 200
        const to = { shielded: payee.keys(), public: (await payee.call('wallet.address')).public_account }
        const pocket = { program_id: TAKER, account: 'seed:pocket' }
        chain.proofMs = 500
        watch((index) => fates[index])

        for (const [index, { route, amount, waitMs, event }] of moves.entries()) {
          const call = { program_id: TAKER, instruction: [index], accounts: [pocket.account, 'self'], spend: amount }
          const [skill, params] = route === 'call' ? ['program.call', call] : ['wallet.send', { to: to[route], amount }]
          void payer.reply(skill, params, { key: `job-${index}` })
          await clock.advance(waitMs)
          if (event === 'income') {
            chain.mint(payer.rail.profile().deposit, 7n)
            funds += 7
          } else if (event !== 'nothing') {
            payer = await payer.restart(event === 'kill' ? {} : { bus: payer.bus })
            await clock.until(payer.payments.queue.refresh())
          }
        }
        do await clock.advance(60_000)
        while ((await payer.status()).pending_payments > 0)
        await clock.advance(60_000)

        const history = await payer.history()
        const total = (direction) =>
          history
            .filter((line) => line.direction === direction && line.state === 'executed')
            .reduce((sum, { amount }) => sum + Number(amount), 0)
        const received =
          Number(await payee.balance()) + Number((await payer.call('program.query', pocket)).state.balance)
        expect({ in: total('in'), out: total('out') }).toEqual({ in: funds, out: received })
        expect(history.filter(({ purpose }) => purpose.includes('unrecorded'))).toEqual([])
        expect(await payer.status()).toMatchObject({
          balance: String(funds - received),
          spent_in_period: String(received),
        })
        for (const { core } of [payer, payee]) await core.background.stop()
      },
    )
    await fc.assert(storm, {
      seed: Number(process.env.STORM_SEED ?? 1),
      numRuns: Number(process.env.STORM_RUNS ?? 4),
      endOnFailure: true,
    })
  },
)
