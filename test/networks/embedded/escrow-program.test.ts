import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { escrow } from '../../../src/networks/embedded/chain/escrow-program.ts'
import { fromHex } from '../../../src/networks/logos/wallet/ids.ts'
import {
  decodeDeposit,
  depositAccount,
  depositsOpenedIn,
  encodeCall,
  encodeDeposit,
} from '../../../src/networks/logos/wallet/programs/escrow-layout.ts'

// The inputs and the expected bytes are those that logos-escrow publishes for other clients.
const id = (byte: string) => byte.repeat(32)
const name = { program: id('07'), buyer: id('01'), reference: id('09') }
const terms = { provider: id('02'), payTo: id('03'), refundTo: id('06'), amount: 500n, deadlineMs: 1_800_000_000_000 }
const [AMOUNT, DEADLINE] = [`f401${'00'.repeat(14)}`, '00505c18a3010000']
const OPEN = `00${id('09')}${id('02')}${id('03')}${id('06')}${AMOUNT}${DEADLINE}00`

/** Runs the program alone. `send` says whether it took the call. */
function bench(open = OPEN) {
  let accounts = { [name.buyer]: { balance: 500n, data: '' } }
  const account = (key) => accounts[key] ?? { balance: 0n, data: '' }
  const record = () => account(depositAccount(name)).data
  function run({ accounts: ids, instruction }, timeMs = 0, signer = ids[0]) {
    const views = ids.map((key) => ({ id: key, signed: key === signer, ...account(key) }))
    try {
      escrow(views, fromHex(instruction), '0.5', { program: name.program, timeMs, askForBlockAt() {} })
    } catch {
      return false
    }
    accounts = { ...accounts, ...Object.fromEntries(views.map(({ id, balance, data }) => [id, { balance, data }])) }
    return true
  }
  const send = (call, timeMs = 0, change = {}) =>
    run(
      encodeCall(name, { name: call, terms, result: id('04'), deposit: { ...decodeDeposit(record()), ...change } }),
      timeMs,
    )
  const opened = run({ accounts: [name.buyer, depositAccount(name)], instruction: open })
  return { opened, run, send, record, balanceOf: (key) => account(key).balance }
}

describe('the escrow program', () => {
  it('has the published account, instructions and record', () => {
    expect(depositAccount(name)).toBe('1fa6999db67e6acc47b26a123f282e33e37ad257f071ce550c6ab33c1879cecc')
    expect(encodeCall(name, { name: 'open', terms }).instruction).toBe(OPEN)
    const { record } = bench(`${OPEN.slice(0, -2)}01${id('08')}`)
    const parties = id('01') + id('02') + id('03') + id('06')
    expect(record()).toBe(`${parties}${AMOUNT}${'00'.repeat(32)}${DEADLINE}000001${id('08')}`)
    const deliver = encodeCall(name, { name: 'deliver', deposit: decodeDeposit(record()), result: id('04') })
    expect(deliver.instruction).toBe(`01${id('04')}${DEADLINE}`)
  })

  it('pays the provider once, after a delivery before the deadline', () => {
    const { send, balanceOf } = bench()
    expect([send('open'), send('claim', 0, { released: 500n }), send('deliver', terms.deadlineMs)]).not.toContain(true)
    expect(send('deliver', 0, { provider: id('05') })).toBe(false)
    expect(send('deliver', terms.deadlineMs - 1)).toBe(true)
    expect([send('refund', terms.deadlineMs, { released: 0n }), send('return')]).not.toContain(true)
    expect(send('claim', 0, { payTo: id('05') })).toBe(false)
    expect([send('claim'), send('claim', 0, { claimed: 0n })]).toEqual([true, false])
    expect(balanceOf(terms.payTo)).toBe(500n)
  })

  it('refunds what was not released, from the deadline on or after a return', () => {
    const late = bench()
    expect(late.send('release', 0, { amount: 200n })).toBe(true)
    expect([late.send('refund', terms.deadlineMs - 1), late.send('refund', 5, { deadlineMs: 5 })]).not.toContain(true)
    expect([late.send('refund', terms.deadlineMs), late.send('claim')]).toEqual([true, true])
    expect([late.balanceOf(terms.refundTo), late.balanceOf(terms.payTo)]).toEqual([300n, 200n])
    const { send, balanceOf } = bench()
    expect([send('return'), send('deliver'), send('refund'), send('refund')]).toEqual([true, false, true, false])
    expect(balanceOf(terms.refundTo)).toBe(500n)
  })

  it('releases nothing on a delivery if there is a controller', () => {
    const { send, record } = bench(`${OPEN.slice(0, -2)}01${id('08')}`)
    expect([send('deliver'), send('deliver')]).toEqual([true, false])
    expect(decodeDeposit(record())).toMatchObject({ state: 'open', released: 0n, result: id('04') })
  })

  it.each([
    { amount: 0n },
    { amount: 501n },
    { provider: name.buyer },
    { payTo: depositAccount(name) },
    { deadlineMs: 0 },
  ])('opens no deposit with %o', (change) => {
    expect(bench(encodeCall(name, { name: 'open', terms: { ...terms, ...change } }).instruction).opened).toBe(false)
  })

  it('reads any bytes without throwing, and takes only whole records', () => {
    const record = bench().record()
    const hex = fc.uint8Array({ maxLength: 300 }).map((bytes) => Buffer.from(bytes).toString('hex'))
    const property = fc.property(hex, fc.nat(record.length / 2), (noise, cut) => {
      const bytes = record.slice(0, cut * 2) + noise
      const deposit = decodeDeposit(bytes)
      if (deposit) expect(encodeDeposit(deposit)).toHaveLength(bytes.length)
      expect(depositsOpenedIn(fromHex(`${name.program}02000000${bytes}`), name.program, id('ee'))).toEqual([])
    })
    fc.assert(property, { seed: 1, numRuns: 300 })
  })
})
