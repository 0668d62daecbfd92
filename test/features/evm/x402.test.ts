import { encodePaymentRequiredHeader, encodePaymentSignatureHeader } from '@x402/core/http'
import { wrapFetchWithPayment } from '@x402/fetch'
import { parseAbiParameters, parseSignature } from 'viem'
import { mnemonicToAccount } from 'viem/accounts'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import * as z from 'zod'
import { ETH, parseAmount } from '../../../src/base/values/amount.ts'
import { AgentError } from '../../../src/base/values/errors.ts'
import { replyOf } from '../../../src/base/values/reply.ts'
import { MAY_HAVE_BEEN_PAID } from '../../../src/core/gate/gate.ts'
import { serveGateway } from '../../../src/doors/gateway/gateway.ts'
import { couldPayTwice } from '../../../src/features/owner/second-payment.ts'
import { cashing, typedAuthorization } from '../../../src/networks/evm/authorization.ts'
import { wordsFor } from '../../support/core.ts'
import { evmAgents } from '../../support/evm/agents.ts'
import { CONTRACTS, sharedAnvil } from '../../support/evm/anvil.ts'
import { accountNamed, CHAIN_ID, dataFor, TOKEN } from '../../support/evm/chain-tools.ts'
import { listen, NETWORK, officialClient, officialServer, SELLER } from '../../support/evm/official-x402.ts'
import { typingAt } from '../../support/typing.ts'

const anvil = sharedAnvil()
const PRICE = 250_000n
const DOMAIN = { name: 'USD Coin', version: '2', chainId: CHAIN_ID, verifyingContract: TOKEN }

/** A command's call, with its failure as a reply. */
function repliesAt(core, door) {
  const type = typingAt(core, door)
  return (...call) => replyOf(() => type(...call))
}

/** Makes the token one whose nonces are counted, so that it refuses the random ones of x402. */
async function countNonces({ rpc, mine }) {
  await rpc('anvil_setCode', [`0x${'c0de'.padStart(40, '0')}`, await rpc('eth_getCode', [TOKEN, 'latest'])])
  await rpc('anvil_setCode', [TOKEN, await rpc('eth_call', [{ data: CONTRACTS.CountedNonces }, 'latest'])])
  await mine()
}

describe('http.fetch, against the official server', () => {
  async function setUp(serve = () => ({ status: 200, body: 'the news' }), offer = {}, settings = {}) {
    const chain = await anvil()
    const server = await officialServer(chain, ['GET /news', 'GET /other'], serve, offer)
    const agent = await evmAgents(chain).agent({ settings: { http_hosts: [server.host], ...settings } })
    const params = { url: `${server.url}/news`, max_price: '0.25 USDC', idempotency_key: 'news' }
    return { chain, server, agent, params }
  }

  it('pays only within max_price, and signs for minutes where the seller asks for ten years', async () => {
    const { chain, server, agent, params } = await setUp(undefined, { maxTimeoutSeconds: 315_360_000 })
    expect(await agent.call('http.fetch', { url: params.url })).toMatchObject({ status: 402 })
    expect((await agent.reply('http.fetch', { ...params, max_price: '0.24 USDC' })).error).toContain(
      'It costs 0.25 USDC',
    )
    expect(await agent.reply('http.fetch', { ...params, max_price: '250000' })).toMatchObject({
      code: 'invalid_argument',
    })
    expect(await agent.call('http.fetch', params)).toMatchObject({
      status: 200,
      body: '"the news"',
      payment: { to: SELLER },
    })
    agent.core.settings.apply({ offers: 'http.fetch=0' })
    const forPeer = await agent.core.gate.call({ kind: 'peer', address: 'a peer' }, 'http.fetch', params)
    expect(forPeer.error).toContain('on behalf of another agent')
    expect(server.payments[0].payload.authorization.validBefore - Date.now() / 1000).toBeLessThan(400)
    await agent.expectTrueBooks()
    expect([await chain.tokens(SELLER), (await agent.balances()).USDC.spent_in_period]).toEqual([PRICE, '250000'])
  })

  it('pays once after a lost reply, a kill and a restore, though the server then asks again', async () => {
    const { chain, server, agent, params } = await setUp(() => undefined)
    expect(await agent.reply('http.fetch', params)).toMatchObject({ code: 'interrupted' })
    const again = await agent.killAndRestart()
    await again.expectTrueBooks()
    expect(await again.call('http.fetch', params)).toMatchObject({ status: 402, payment: { state: 'executed' } })
    expect(server.payments[1]).toEqual(server.payments[0])
    const restored = await again.fromPhrase()
    expect((await restored.reply('http.fetch', params)).error).toContain('paid for this request before it was restored')
    await restored.expectTrueBooks()
    expect(await chain.tokens(SELLER)).toBe(PRICE)
  })

  it('warns after a restore that the lost home may have paid, but not for a page that it was not to pay for', async () => {
    const { agent, params } = await setUp()
    const hangsUp = await listen((request) => request.destroy())
    agent.core.settings.apply({ http_hosts: [hangsUp.host] })
    agent.core.restorations.note('copy')
    expect(await agent.reply('http.fetch', { ...params, url: hangsUp.url })).toMatchObject({
      code: 'interrupted',
      error: expect.stringContaining(MAY_HAVE_BEEN_PAID),
    })
    expect(await agent.reply('http.fetch', { url: hangsUp.url })).toMatchObject({ code: 'unavailable' })
  })

  it('is a payment in the words for the owner, and when it is typed again after its answer was lost', async () => {
    const user = new AbortController()
    const { chain, agent, params } = await setUp(() => {
      user.abort(new AgentError('canceled', 'The caller has gone.'))
      return { status: 200, body: 'the news' }
    })
    const [paid, free] = [{ url: params.url, max_price: params.max_price }, { url: params.url }]
    const { skills } = agent.core
    expect(wordsFor(skills, 'http.fetch', paid)).toContain('It costs at most 0.25 USDC.')
    expect(wordsFor(skills, 'http.fetch', free)).toContain('It moves no money.')
    expect([paid, free].map((given) => couldPayTwice(skills, 'http.fetch', given))).toEqual([true, false])

    const type = repliesAt(agent.core, 'cli')
    expect((await type('http.fetch', paid, user)).error).toContain('take the payment')
    expect(await type('http.fetch', paid)).toMatchObject({ code: 'conflict' })
    await agent.expectTrueBooks()
    expect(await chain.tokens(SELLER)).toBe(PRICE)
  })

  it('counts a signature that was refused as spent until it expires, and lets other spends pass it', async () => {
    const { chain, server, agent, params } = await setUp(() => ({ status: 500, body: 'broken' }))
    expect(await agent.call('http.fetch', params)).toMatchObject({ status: 500, payment: { state: 'sending' } })
    expect(await agent.reply('http.fetch', { ...params, url: `${server.url}/other` })).toMatchObject({
      code: 'conflict',
    })
    await agent.call('evm.send', { recipient: SELLER, amount: '1 USDC' })
    expect((await agent.balances()).USDC).toMatchObject({ pending: '250000', spent_in_period: '1250000' })
    await chain.passTime(400)
    await agent.expectTrueBooks()
    expect((await agent.balances()).USDC).toMatchObject({ pending: '0', spent_in_period: '1000000' })
  })

  it('frees a payment that is canceled on the chain, and signs by the time of the chain when its clock is wrong', async () => {
    const { chain, server, agent, params } = await setUp(() => ({ status: 500, body: 'broken' }))
    const wrongClock = vi.spyOn(agent.core.clock, 'now').mockReturnValue(Date.now() + 315_360_000_000)
    await agent.call('http.fetch', params).finally(() => wrongClock.mockRestore())
    const { from: authorizer, nonce, validBefore } = server.payments[0].payload.authorization
    expect(validBefore - Date.now() / 1000).toBeLessThan(700)
    const signature = await mnemonicToAccount(agent.core.identity.phrase()).signTypedData({
      domain: DOMAIN,
      types: { CancelAuthorization: parseAbiParameters('address authorizer, bytes32 nonce') },
      primaryType: 'CancelAuthorization',
      message: { authorizer, nonce },
    })
    const { v, r, s } = parseSignature(signature)
    await chain.transact({ to: TOKEN, data: dataFor('cancelAuthorization', authorizer, nonce, Number(v), r, s) })
    await agent.expectTrueBooks()
    expect((await agent.history())[0]).toMatchObject({ state: 'failed', error: expect.stringContaining('canceled') })
  })

  it('pays nothing in a token whose nonces are counted, and frees the sum when the signature expires', async () => {
    const { chain, agent, params } = await setUp()
    await countNonces(chain)
    expect(await agent.call('http.fetch', params)).toMatchObject({ status: 402, payment: { state: 'sending' } })
    await chain.passTime(400)
    await agent.expectTrueBooks()
    expect([await chain.tokens(SELLER), (await agent.balances()).USDC.spent_in_period]).toEqual([0n, '0'])
  })

  it("signs under the token's own name, whatever name the seller gives", async () => {
    const price = { asset: TOKEN, amount: String(PRICE), extra: { name: 'USDC', version: '1' } }
    const { chain, server, agent, params } = await setUp(undefined, { price })
    await agent.call('http.fetch', params)
    const { authorization, signature } = server.payments[0].payload
    await chain.transact({ to: TOKEN, data: cashing(authorization, signature) })
    expect(await chain.tokens(SELLER)).toBe(PRICE)
  })

  it('fetches a page that is over the limit once the owner approves', async () => {
    const { chain, server, agent, params } = await setUp(undefined, {}, { asset_limits: {} })
    const held = await agent.call('http.fetch', params)
    expect([held.status, server.payments]).toEqual(['needs_owner_approval', []])
    agent.owner.approve(held.approval_id)
    expect([(await agent.job(held.job_id)).body, await chain.tokens(SELLER)]).toEqual(['"the news"', PRICE])
  })

  it('signs nothing for an allowance, another token or another chain', async () => {
    const offer = { scheme: 'exact', network: NETWORK, amount: '1', asset: TOKEN, payTo: SELLER, maxTimeoutSeconds: 60 }
    const accepts = [
      { ...offer, extra: { assetTransferMethod: 'permit2' } },
      { ...offer, scheme: 'upto' },
      { ...offer, asset: SELLER, extra: { name: 'USD Coin', version: '2' } },
      { ...offer, network: 'eip155:8453' },
    ]
    const challenge = encodePaymentRequiredHeader({
      x402Version: 2,
      accepts,
      extensions: { erc20ApprovalGasSponsoring: {} },
    })
    const server = await listen((_, response) => response.writeHead(402, { 'payment-required': challenge }).end())
    const agent = await evmAgents(await anvil()).agent({ settings: { http_hosts: [server.host] } })
    expect(await agent.reply('http.fetch', { url: server.url, max_price: '1 USDC' })).toMatchObject({
      code: 'unsupported',
    })
    expect((await agent.history()).map(({ direction }) => direction)).toEqual(['in', 'in'])
  })
})

describe('the gateway, for the official client', () => {
  const buyer = accountNamed('buyer')

  async function setUp(settings = {}) {
    const chain = await anvil()
    const runs = []
    const extend = (core) =>
      core.skills.add({
        name: 'shout',
        description: 'Shouts.',
        effect: 'write',
        input: z.strictObject({ text: z.string() }),
        async run({ text }) {
          runs.push(text)
          if (text === 'fail') throw new AgentError('unavailable', 'No voice.')
          return text === 'hang' ? new Promise(() => {}) : text.toUpperCase()
        },
      })
    const agents = evmAgents(chain)
    const shop = {
      seller: await agents.agent({
        extend,
        settings: { offers: 'shout=5', usdc_prices: 'shout=0.25 USDC', ...settings },
      }),
    }
    const call = (...args) => repliesAt(shop.seller.core, 'gateway')(...args)
    const gateway = await serveGateway({ call, token: 'token', port: 0 })
    onTestFinished(() => gateway.close())
    await chain.mint(buyer.address, 10n * PRICE)
    const url = new URL('/skills/shout', gateway.url).href
    const post = (text, headers = {}) => fetch(url, { method: 'POST', body: JSON.stringify({ text }), headers })
    async function payment(change = (offer) => offer, account = buyer) {
      const challenge = await (await post('')).json()
      const payload = await officialClient(account).createPaymentPayload({
        ...challenge,
        accepts: challenge.accepts.map(change),
      })
      return { 'payment-signature': encodePaymentSignatureHeader(payload) }
    }
    const spent = async () => 10n * PRICE - (await chain.tokens(buyer.address))
    return { chain, agents, shop, runs, url, post, payment, spent }
  }

  it('sells to several requests at once, each for one payment', async () => {
    const { shop, url, spent } = await setUp()
    const buy = wrapFetchWithPayment(fetch, officialClient(buyer))
    const replies = await Promise.all(
      [...'abcde'].map((text) => buy(url, { method: 'POST', body: JSON.stringify({ text }) })),
    )
    expect(await Promise.all(replies.map((reply) => reply.json()))).toEqual([...'ABCDE'])
    expect(JSON.parse(atob(replies[0].headers.get('payment-response')))).toMatchObject({
      success: true,
      payer: buyer.address,
    })
    expect(await spent()).toBe(5n * PRICE)
    await shop.seller.expectTrueBooks()
  })

  it('runs once for one payment, and gives the result again only with its idempotency key', async () => {
    const { runs, post, payment, spent } = await setUp()
    const paid = await payment()
    const keyed = { ...paid, 'idempotency-key': 'secret' }
    const replies = await Promise.all([1, 2, 3].map(() => post('a', keyed)))
    replies.push(await post('a', paid), await post('b', keyed))
    expect([replies.map(({ status }) => status), runs, await spent()]).toEqual([
      [200, 200, 200, 409, 409],
      ['a'],
      PRICE,
    ])
  })

  it('runs nothing for a payment that is short, misdirected, about to expire or uncovered, or for a bad request', async () => {
    const { chain, shop, runs, url, post, payment } = await setUp()
    const flawed = [
      await payment((offer) => ({ ...offer, amount: '1' })),
      await payment((offer) => ({ ...offer, payTo: SELLER })),
      await payment((offer) => ({ ...offer, maxTimeoutSeconds: 1 })),
      await payment((offer) => ({ ...offer, extra: { name: 'USDC', version: '2' } })),
      await payment(undefined, accountNamed('a pauper')),
      { 'payment-signature': 'nonsense' },
    ]
    for (const headers of flawed) expect((await post('a', headers)).status).toBe(402)
    expect((await post(7, await payment())).status).toBe(400)
    expect((await fetch(url.replace('shout', 'wallet.balance'))).status).toBe(404)
    shop.seller.core.settings.apply({ asset_limits: {} })
    expect((await post('a', await payment())).status).toBe(503)
    expect([runs, await chain.nonce(shop.seller.evmAddress), shop.seller.core.approvals.count()]).toEqual([[], 0, 0])
  })

  it('runs nothing, and pays no gas, for a payment in a token whose nonces are counted', async () => {
    const { chain, shop, runs, post, payment } = await setUp()
    await countNonces(chain)
    const reply = await post('a', await payment())
    expect([reply.status, (await reply.json()).error]).toEqual([402, expect.stringContaining('would refuse it')])
    expect([runs, await chain.nonce(shop.seller.evmAddress)]).toEqual([[], 0])
  })

  it('runs nothing for a buyer that first cashes a smaller sum under the same nonce', async () => {
    const { chain, shop, runs, post, payment, spent } = await setUp()
    const paid = await payment()
    const less = { ...JSON.parse(atob(paid['payment-signature'])).payload.authorization, value: 1n }
    const data = cashing(less, await buyer.signTypedData(typedAuthorization(DOMAIN, less)))
    const { node } = shop.seller
    node.fate = () => ({ drop: true })
    const reply = post('a', paid)
    await expect.poll(() => node.submitted.length).toBeGreaterThan(0)
    await chain.transact({ to: TOKEN, data })
    node.fate = () => undefined
    expect([(await reply).status, runs]).toEqual([402, []])
    await expect.poll(spent).toBe(0n)
  })

  it('answers a route that cannot be sold with an error, and goes on, where the stock middleware ends its process', async () => {
    const { shop, post, payment } = await setUp({ evm_tokens: '' })
    const exit = vi.spyOn(process, 'exit').mockImplementation(() => undefined)
    onTestFinished(() => exit.mockRestore())
    expect((await post('a')).status).toBe(503)
    shop.seller.core.settings.apply({ evm_tokens: `USDC=${TOKEN}` })
    expect([(await post('a', await payment())).status, exit.mock.calls]).toEqual([200, []])
  })

  it('counts the gas of a refund, and stops selling while the period has no room for another', async () => {
    const { chain, shop, url, post, payment, spent } = await setUp()
    const { seller } = shop
    const before = await chain.ether(seller.evmAddress)
    expect((await post('fail', await payment())).status).toBe(500)
    await expect.poll(spent).toBe(0n)
    await seller.expectTrueBooks()
    const gas = before - (await chain.ether(seller.evmAddress))
    expect((await seller.balances()).ETH.spent_in_period).toBe(String(gas))

    const sellWithin = async (per_tx, per_period) => {
      seller.core.settings.apply({ asset_limits: { ETH: { per_tx: String(per_tx), per_period: String(per_period) } } })
      const paid = (await payment())['payment-signature']
      return seller.reply('evm.sell', { skill: 'shout', params: { text: 'a' }, url, payment: paid })
    }
    const [, fee] = /(\S+ \S+) is over/.exec((await sellWithin(1, 1)).error)
    const toCollect = parseAmount(fee, ETH)
    // The fee differs a little from one payment to the next.
    const perTransaction = 2n * toCollect
    expect(await sellWithin(perTransaction, gas + toCollect)).toMatchObject({ code: 'limit_exceeded' })
    expect(await sellWithin(perTransaction, gas + 10n * toCollect)).toMatchObject({ result: { status: 200 } })
  })

  it('sends the money back when the skill fails, a kill cuts it short, or a lost home may have run it', async () => {
    const { shop, runs, post, payment, spent } = await setUp()
    const failed = await post('fail', await payment())
    expect([failed.status, (await failed.json()).error]).toEqual([500, 'No voice. The payment is being sent back.'])
    post('hang', await payment()).catch(() => {})
    await expect.poll(() => runs).toEqual(['fail', 'hang'])
    shop.seller = await shop.seller.killAndRestart()
    await expect.poll(spent).toBe(0n)
    shop.seller.node.fate = () => {
      shop.seller.node.fate = () => undefined
      shop.seller.core.restorations.note('copy')
    }
    expect((await post('a', await payment())).status).toBe(500)
    await expect.poll(spent).toBe(0n)
    await shop.seller.expectTrueBooks()
    expect(runs).toHaveLength(2)
  })

  it('finishes a sale whose settlement was under way at a kill, for a buyer of its own kind', async () => {
    const { chain, agents, shop, runs, url } = await setUp()
    const agent = await agents.agent({ settings: { http_hosts: [new URL(url).host] } })
    const params = { url: `${url}?text=a`, max_price: '1 USDC', idempotency_key: 'once' }
    const { node } = shop.seller
    node.fate = () => ({ drop: true })
    const first = agent.reply('http.fetch', params)
    await expect.poll(() => node.submitted.length).toBeGreaterThan(0)
    shop.seller = await shop.seller.killAndRestart()
    node.fate = () => undefined
    await first
    expect(await agent.call('http.fetch', params)).toMatchObject({ status: 200, body: '"A"' })
    expect([runs, await chain.tokens(agent.evmAddress)]).toEqual([['a'], 100_000_000n - PRICE])
    await agent.expectTrueBooks()
  })
})

it('a repeat that fails before it reaches its payment says that the payment was made', async () => {
  const chain = await anvil()
  const server = await officialServer(chain, ['GET /news'], () => ({ status: 200, body: 'the news' }), {})
  const agent = await evmAgents(chain).agent({ settings: { http_hosts: [server.host] } })
  const calls = [
    ['http.fetch', { url: `${server.url}/news`, max_price: '0.25 USDC', idempotency_key: 'news' }],
    ['evm.send', { recipient: SELLER, amount: '1 USDC', idempotency_key: 'rent' }],
  ]
  for (const call of calls) await agent.call(...call)
  await agent.expectTrueBooks()
  agent.core.settings.apply({ http_hosts: [], evm_tokens: [] })
  const made = { code: 'interrupted', error: expect.stringContaining('has been made') }
  for (const call of calls) expect(await agent.reply(...call)).toMatchObject(made)
})

it('a task whose answer is lost after its payment says so, and is not hired again without a key', async () => {
  const chain = await anvil()
  const server = await officialServer(chain, ['POST /rpc'], (request, { url }) => {
    const supportedInterfaces = [{ url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }]
    const card = { name: 'shop', supportedInterfaces, capabilities: {} }
    return request.method === 'GET' ? { status: 200, body: card } : undefined
  })
  const buyer = await evmAgents(chain).agent({ settings: { a2a_urls: [server.url] } })
  const type = repliesAt(buyer.core, 'cli')
  const params = { agent_address: server.url, params: 'news?', max_price: '0.25 USDC' }
  expect(await type('agent.task', params)).toMatchObject({
    result: { state: 'failed', code: 'interrupted', error: expect.stringContaining('may take the payment') },
  })
  expect(await type('agent.task', params)).toMatchObject({ code: 'conflict' })
  expect(await chain.tokens(SELLER)).toBe(PRICE)
})
