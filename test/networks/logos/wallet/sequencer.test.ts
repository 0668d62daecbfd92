import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import fc from 'fast-check'
import { expect, it, onTestFinished } from 'vitest'
import { systemClock } from '../../../../src/base/async/clock.ts'
import { LocalChain } from '../../../../src/networks/embedded/chain/chain.ts'
import { creationNullifier, noteId, ZERO_ID } from '../../../../src/networks/logos/wallet/ids.ts'
import { httpTransport, Sequencer } from '../../../../src/networks/logos/wallet/sequencer.ts'

const answering = (result) => new Sequencer(async () => `{"jsonrpc":"2.0","id":1,"result":${result}}`)

it('reads a u128 that is sent as a bare number without rounding it', async () => {
  const reply =
    '{"program_owner":[1,0,0,0,0,0,0,0],"balance":340282366920938463463374607431768211455,"data":[7],"nonce":9007199254740993}'
  const owner = '01'.padEnd(64, '0')
  expect(await answering(reply).account(ZERO_ID)).toEqual({
    balance: 2n ** 128n - 1n,
    nonce: 9007199254740993n,
    owner,
    data: { [owner]: '07' },
  })
})

it('takes the balance from the shard of the all-zero program', async () => {
  const reply = `{"nonce":2,"data":{"shards":{"${'1'.repeat(32)}":[232,3,0,0,0,0,0,0,0,0,0,0,0,0,0,0]}}}`
  expect(await answering(reply).account(ZERO_ID)).toEqual({ balance: 1000n, nonce: 2n, data: {} })
})

it('never takes a malformed reply for an account', async () => {
  const refuses = async (reply) => {
    await expect(answering(reply).account(ZERO_ID)).rejects.toMatchObject({ code: 'unavailable' })
  }
  await fc.assert(fc.asyncProperty(fc.oneof(fc.json(), fc.string()), refuses), { seed: 1 })
})

it('finds a nullifier many blocks back over HTTP, and names an HTTP error', async () => {
  const chain = new LocalChain({ clock: systemClock })
  let status = 200
  const server = createServer(async (request, response) =>
    response.writeHead(status).end(await chain.sequencer(await text(request))),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close(() => chain.close()).closeAllConnections())
  const sequencer = new Sequencer(httpTransport(`http://127.0.0.1:${server.address().port}`))
  const invoice = { npk: ZERO_ID, vpk: '11'.repeat(1184), identifier: ZERO_ID }
  chain.mint(invoice, 1n)
  for (let block = 0; block < 50; block++) chain.mint(ZERO_ID, 1n)

  const nullifier = creationNullifier(noteId(invoice))
  expect(await sequencer.find(nullifier, 0, await sequencer.height())).toMatchObject({ height: 2 })
  expect(await sequencer.find(nullifier, 3, 52)).toBeUndefined()
  status = 429
  await expect(sequencer.height()).rejects.toThrow(/sequencer did not answer getLastBlockId \(HTTP 429\)/)
})

it('sends the password in a URL as a header, and never shows it', async () => {
  const headers = []
  const server = createServer((request, response) => {
    headers.push(request.headers.authorization)
    response.writeHead(401).end()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  for (const host of [`127.0.0.1:${server.address().port}`, 'no host']) {
    const error = await new Sequencer(httpTransport(`http://ann:s3cret%21@${host}`)).height().catch((thrown) => thrown)
    expect(error).toMatchObject({ code: 'unavailable', message: expect.not.stringContaining('s3cret') })
  }
  expect(headers).toEqual([`Basic ${btoa('ann:s3cret!')}`])
})
