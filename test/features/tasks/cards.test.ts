import { AgentCard, generateAgentCardSignature, verifyAgentCardSignature } from '@a2a-js/sdk'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { DAY_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { publicKeyFrom } from '../../../src/base/identity/keys.ts'
import { signingKeyOf } from '../../../src/base/values/address.ts'
import { AgentError } from '../../../src/base/values/errors.ts'
import {
  contentTopicOf,
  decodeAnnouncement,
  encodePresence,
} from '../../../src/features/tasks/discovery/announcement.ts'
import { cardDigest, Directory, MAX_CARDS } from '../../../src/features/tasks/discovery/directory.ts'
import { signCard, verifyCard } from '../../../src/features/tasks/protocol/card.ts'
import { contentOf, partsOf } from '../../../src/features/tasks/protocol/content.ts'
import { defineTaskSettings } from '../../../src/features/tasks/settings.ts'
import { newIdentity, testCore, withOwner } from '../../support/core.ts'
import { addTestSkills, testMarket } from '../../support/market.ts'

async function signed() {
  const core = testCore()
  addTestSkills(core)
  core.settings.apply({ offers: 'strict=5,count=0,meta.configure=0,missing=1' })
  return { core, card: await signCard(core, defineTaskSettings(core.settings)) }
}
const signAs = ({ address, signingKey }, card) =>
  generateAgentCardSignature(signingKey, { alg: 'EdDSA', typ: 'JOSE', kid: address })({ ...card, signatures: [] })
const verifyWithSdk = verifyAgentCardSignature(async (kid) => publicKeyFrom('Ed25519', signingKeyOf(kid)))
const wire = (card) => JSON.parse(JSON.stringify(card))

describe('a card', () => {
  test('carries the prices and schemas of what a peer can hire, and verifies with the official SDK', async () => {
    const { core, card } = await signed()
    const { profile } = await verifyCard(card, Date.now())
    expect(profile).toMatchObject({
      address: core.identity.address,
      skills: [
        { id: 'strict', price: '5' },
        { id: 'count', price: '0' },
      ],
    })
    expect(JSON.parse(card.capabilities.extensions[0].params.skills[0].inputSchema).required).toEqual(['n'])
    await verifyWithSdk(card)
    await verifyWithSdk(AgentCard.toJSON(AgentCard.fromJSON(card)))
  })

  test('with default-valued fields verifies here and with the official SDK', async () => {
    const { core, card } = await signed()
    const defaults = {
      documentationUrl: '',
      securityRequirements: [],
      capabilities: { ...card.capabilities, extendedAgentCard: false },
    }
    const resigned = wire(await signAs(core.identity, { ...card, ...defaults }))
    await verifyWithSdk(resigned)
    await verifyWithSdk((await verifyCard(resigned, Date.now())).card)
    expect(resigned.documentationUrl).toBe('')
  })

  test('fails once its securitySchemes or a price is changed, it is signed by another, or it has expired', async () => {
    const { core, card } = await signed()
    const schemes = (scheme) => ({ securitySchemes: { a: { httpAuthSecurityScheme: { scheme } } } })
    const secured = wire(await signAs(core.identity, { ...card, ...schemes('Bearer') }))
    await verifyCard(secured, Date.now())
    const cheaper = JSON.parse(JSON.stringify(card).replace('"price":"5"', '"price":"4"'))
    for (const forged of [{ ...secured, ...schemes('Basic') }, cheaper, wire(await signAs(newIdentity(), card))]) {
      await expect(verifyCard(forged, Date.now())).rejects.toThrow('is not signed by that address')
    }
    await expect(verifyCard(card, Date.now() + DAY_MS + 1)).rejects.toThrow('has expired')
  })

  test('is remembered without the fields that its signature does not cover', async () => {
    const { card } = await signed()
    const added = { ...card, note: 'unsigned', skills: card.skills.map((skill) => ({ ...skill, price: '0' })) }
    expect(await verifyCard(added, Date.now())).toEqual(await verifyCard(card, Date.now()))
  })

  test('with any field replaced is refused with a stated error, or says the same', async () => {
    const { card } = await signed()
    const { profile } = await verifyCard(card, Date.now())
    const property = fc.asyncProperty(fc.constantFrom(...Object.keys(card)), fc.jsonValue(), async (field, value) => {
      const outcome = await verifyCard({ ...card, [field]: value }, Date.now()).catch((error) => error)
      if (!(outcome instanceof AgentError)) expect(outcome.profile).toEqual(profile)
      else expect(outcome.message).toContain('card')
    })
    await fc.assert(property, { seed: 1, numRuns: 300 })
  })
})

test('any bytes are an announcement or nothing, and any value survives as parts', () => {
  fc.assert(
    fc.property(fc.uint8Array(), (bytes) => void expect(decodeAnnouncement(bytes)).toBeUndefined()),
    { seed: 1 },
  )
  fc.assert(
    fc.property(fc.jsonValue(), (value) => void expect(contentOf(partsOf(value))).toEqual(value)),
    { seed: 1 },
  )
})

describe('discovery', () => {
  const names = ({ agents }) => agents.map(({ name }) => name)

  test('finds agents by topic, skill, tag and price, in pages, and remembers them across a restart', async () => {
    const market = testMarket()
    await market.seller('agent.echo=5,count=9', { name: 'dear', tags: 'Maths, fast' })
    await market.seller('agent.echo=2', { name: 'cheap' })
    await market.seller('agent.echo=1', { name: 'club', discovery_topics: 'Club' })
    await market.agent({ name: 'idle' })
    const buyer = await market.agent()
    const found = await buyer.call('agent.discover')
    expect(found.agents).toMatchObject([
      { name: 'cheap', online: true, skills: [{ id: 'agent.echo', price: '2' }] },
      { name: 'dear' },
    ])
    expect(names(await buyer.call('agent.discover', { topic: ' club ' }))).toEqual(['club'])
    market.local.delivery.blocks = () => true
    await buyer.crash()
    const back = await buyer.restart()
    const search = (params) => back.call('agent.discover', { wait_seconds: 0, ...params })
    expect(names(await search({ skill: 'count' }))).toEqual(['dear'])
    expect(names(await search({ skill: 'agent.echo', tag: 'maths' }))).toEqual(['dear'])
    expect(names(await search({ skill: 'count', max_price: 8 }))).toEqual([])
    expect(names(await search({ tag: 'echo', max_price: 2 }))).toEqual(['club', 'cheap'])
    const page = await search({ limit: 2 })
    expect([names(page), names(await search({ cursor: page.next }))]).toEqual([['club', 'cheap'], ['dear']])
  })

  test('follows presence, new prices, withdrawal and expiry', async () => {
    const market = testMarket()
    const buyer = await market.agent()
    const seller = await market.seller('agent.echo=0')
    const known = async (afterMs) => {
      await market.clock.advance(afterMs)
      return (await buyer.call('agent.discover', { wait_seconds: 0 })).agents
    }
    await buyer.call('agent.discover')
    expect(await known(16 * MINUTE_MS)).toMatchObject([{ online: true }])
    await seller.apply({ settings: { offers: '' } })
    expect(await known(1000)).toEqual([])
    await seller.apply({ settings: { offers: 'agent.echo=7' } })
    await market.until(async () => (await known(0))[0]?.skills[0].price === '7')
    market.local.delivery.blocks = () => true
    expect(await known(12 * MINUTE_MS)).toMatchObject([{ online: false }])
    market.clock.jump(DAY_MS)
    expect(await known(0)).toEqual([])
  })

  test('ignores junk, a forged presence, a card shown by another, and a replay of an old price', async () => {
    const market = testMarket()
    const seen = await market.local.delivery.capture()
    const seller = await market.seller('agent.echo=1')
    const buyer = await market.agent()
    await buyer.call('agent.discover')
    const old = seen.map(({ payload }) => payload).find((payload) => decodeAnnouncement(payload)?.card)
    await seller.apply({ settings: { offers: 'agent.echo=2' } })
    const { channel, core } = await market.outsider()
    const { card } = decodeAnnouncement(old)
    const claims = { atMs: market.clock.now() + 5000, ttlSeconds: 60, cardDigest: cardDigest(card), card }
    const stolen = encodePresence(core.identity, 'public', claims)
    const forged = Buffer.from(stolen.toString().replace(core.identity.address, seller.address))
    await buyer.call('agent.discover')
    for (const payload of [Buffer.from([0xff, 0]), stolen, forged, old])
      channel.broadcast(contentTopicOf('public'), payload)
    await market.until(() => buyer.core.counters.get('announcements_refused') >= 3)
    const { agents } = await buyer.call('agent.discover', { wait_seconds: 0 })
    expect(agents).toMatchObject([{ address: seller.address, skills: [{ price: '2' }] }])
  })

  test('holds for the owner a topic or an address chosen after reading outside text', async () => {
    const market = testMarket()
    const { core } = await market.agent()
    withOwner(core)
    const model = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: true }
    const statusOf = async (skill, params) => (await market.run(core.gate.call(model, skill, params))).result.status
    expect(await statusOf('agent.discover', { topic: 'a secret' })).toBe('needs_owner_approval')
    expect(await statusOf('agent.card', { agent_address: newIdentity().address })).toBe('needs_owner_approval')
    expect([await statusOf('agent.discover', {}), await statusOf('agent.card', {})]).toEqual([undefined, undefined])
  })

  test('remembers 10,000 cards, and then drops the stranger heard longest ago', () => {
    const directory = new Directory(testCore())
    const until = Date.now() + DAY_MS
    const remember = (n, topic) => {
      const skills = [{ id: 's', description: '', price: String(n), tags: [] }]
      const profile = {
        address: `logos1a${n}`,
        name: '',
        description: '',
        network: 'local',
        expiresAtMs: until,
        skills,
      }
      directory.remember({ card: { signatures: [] }, profile }, { atMs: n, onlineUntilMs: until, topic })
    }
    for (let n = 0; n < MAX_CARDS; n++) remember(n, n === 0 ? undefined : 'public')
    const cheapest = () => directory.search({ skill: 's', limit: 2 }).found.map(({ profile }) => profile.address)
    expect(cheapest()).toEqual(['logos1a0', 'logos1a1'])
    remember(MAX_CARDS, 'public')
    expect([directory.size, cheapest()]).toEqual([MAX_CARDS, ['logos1a0', 'logos1a2']])
  })
})
