import { randomBytes } from 'node:crypto'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { fromHex, fromLittleEndian, parseId, sha256 } from '../../src/networks/logos/wallet/ids.ts'

/** A LEZ v0.2 chain with agents on it, which wait as long for a transaction as on the public network. */
export interface ProgramWorld {
  /** An agent with a registered signer and one note of 100, as test/support/money.ts makes them. */
  agent(): Promise<{ home: string; rail; reply; call }>
  /** Lets time pass until the promise settles. */
  until<Value>(promise: Promise<Value>): Promise<Value>
  height(): Promise<number>
  vaultProgram: string
}

const field = (type, value) => ({ type, value })
const token = (variant, accounts, ...fields) => ({ program_id: 'token', accounts, instruction: { variant, fields } })
const EXECUTED = { result: { status: 'executed' } }

export function programContract(name: string, open: () => ProgramWorld | Promise<ProgramWorld>) {
  describe(`programs: ${name}`, () => {
    test('creates a token in self, and moves some of it', async () => {
      const { agent, until } = await open()
      const { reply, call } = await agent()
      const run = (params) => until(reply('program.call', params))
      async function tokensIn(account) {
        const { state } = await call('program.query', { program_id: 'token', account })
        return fromLittleEndian(fromHex(state.data.slice(-32)))
      }
      const define = token(1, ['self:1', 'self'], field('string', 'Acorn'), field('u128', 500))
      expect(await run(define)).toMatchObject(EXECUTED)
      expect(await run(token(0, ['self', 'self:2'], field('u128', 20)))).toMatchObject(EXECUTED)
      expect([await tokensIn('self'), await tokensIn('self:2')]).toEqual([480n, 20n])
      expect(await run(define)).toMatchObject({ code: 'payment_failed' })
      const { account: recipient } = await call('program.query', { program_id: 'token', account: 'self:2' })
      expect((await until(reply('wallet.send', { recipient, amount: 1 }))).error).toContain("the agent's own wallet")
      expect(await run(token(0, ['self', 'self:16']))).toMatchObject({ error: expect.stringContaining('self:15') })
    })

    test('hands a program an account id, also after a call that it refused', async () => {
      const { agent, until, vaultProgram: program_id } = await open()
      const { reply, call } = await agent()
      const { signer } = await call('wallet.address')
      const vault = `seed:${sha256('/LEZ/v0.3/VaultSeed/00000000000/', fromHex(parseId(signer)))}`
      function deposit(id, spend) {
        const instruction = { variant: 0, fields: [id, field('u128', 3)] }
        return until(reply('program.call', { program_id, accounts: ['self', vault], instruction, spend }))
      }
      expect(await deposit(field('bytes32', parseId(signer)), 0)).toMatchObject({ code: 'payment_failed' })
      expect(await deposit(field('bytes32', signer), 3)).toMatchObject(EXECUTED)
      expect(await deposit(field('account', 'self'), 3)).toMatchObject(EXECUTED)
      expect(await call('program.query', { program_id, account: vault })).toMatchObject({ state: { balance: '6' } })
      expect(await call('wallet.balance')).toMatchObject({ balance: '94' })
    })

    test('refuses junk, and a payment behind it takes only a few blocks', async () => {
      const { agent, until, height, vaultProgram: program_id } = await open()
      const { home, reply, call } = await agent()
      mkdirSync(join(home, 'files'), { recursive: true })
      writeFileSync(join(home, 'files/junk.bin'), randomBytes(5000))
      expect(await reply('program.deploy', { binary_path: 'junk.bin' })).toMatchObject({
        code: 'invalid_argument',
        error: expect.stringContaining('not a RISC Zero program'),
      })

      const recipient = (await agent()).rail.direct.ownKeys()
      for (const spend of [0, 5]) {
        const before = await height()
        const junk = reply('program.call', { program_id, accounts: ['self'], instruction: [99], spend })
        await expect.poll(async () => (await call('meta.status')).pending_payments).toBe(1)
        expect(await until(reply('wallet.send', { recipient, amount: 10 }))).toMatchObject(EXECUTED)
        expect(await junk).toMatchObject({ code: 'payment_failed' })
        // A call that spends moves its money to the signer first, and back afterwards.
        expect((await height()) - before).toBeLessThan(spend === 0 ? 12 : 24)
      }
      expect(await call('wallet.balance')).toMatchObject({ balance: '80', available: '80' })
    })
  })
}
