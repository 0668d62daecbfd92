import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import * as z from 'zod'
import { addressSchema, listOf } from '../../../src/base/values/schemas.ts'
import { contactNameSchema, keyOf, lookAlikeTest } from '../../../src/features/contacts/name.ts'
import { testNetwork } from '../../support/agents.ts'
import { newIdentity } from '../../support/core.ts'
import { ownerOf, testModel } from '../../support/mind.ts'
import { ownerNetwork } from '../../support/owners.ts'

const [ADA, MALLORY] = [newIdentity().address, newIdentity().address]
const HELD = { status: 'needs_owner_approval' }

async function withAda(options = {}) {
  const identity = newIdentity()
  const network = testNetwork()
  const agent = await network.agent({ ...options, settings: { owner: identity.address, ...options.settings } })
  const asOwner = (skill, params) => agent.core.gate.call({ kind: 'owner', address: identity.address }, skill, params)
  await asOwner('contacts.add', { name: 'Ada', address: ADA })
  return { network, agent, asOwner, identity }
}

describe('a name where an address goes', () => {
  test('pays, in any letter case, and the owner signs for the address and reads the name', async () => {
    const network = ownerNetwork()
    const { agent, owner } = await network.owned({
      fund: '5 LEZ',
      settings: { per_tx_limit: '1 LEZ', per_period_limit: '1 LEZ' },
    })
    const ada = await network.agent()
    await owner.call('contacts.add', { name: 'Ada Straße', address: ada.address })

    const paid = await agent.call('wallet.send', { to: ' ADA  STRASSE ', amount: '0.5 LEZ' }, { key: 'once' })
    expect(paid).toMatchObject({ status: 'executed', recipient: ada.address, amount: '500000000' })
    expect(await agent.call('wallet.send', { to: ada.address, amount: '0.5 LEZ' }, { key: 'once' })).toEqual(paid)

    await agent.call('wallet.send', { recipient: 'ada straße', amount: '2 LEZ' })
    expect(await owner.pending()).toMatchObject([
      { terms: { recipient: ada.address }, summary: `Pay 2 LEZ to Ada Straße (${ada.address}): a direct payment` },
    ])
    expect((await owner.notices()).map(({ text }) => text)).toEqual(
      expect.arrayContaining([
        `Paid 0.5 LEZ to Ada Straße (${ada.address}): a direct payment.`,
        `Held for you: Pay 2 LEZ to Ada Straße (${ada.address}): a direct payment`,
      ]),
    )
  })

  test('works in a skill that knows nothing of contacts, leaves text alone, and is closed to peers', async () => {
    const input = z.strictObject({
      guests: listOf(addressSchema, 5),
      note: z.string(),
      motto: z.string().min(9).optional(),
    })
    const skill = { name: 'party.plan', description: 'Plans.', effect: 'read', input, run: (params) => params }
    const { agent } = await withAda({ extend: (core) => core.skills.add(skill), settings: { offers: 'party.plan=0' } })
    for (const guests of [['ada', MALLORY], `ADA, ${MALLORY}`, `["Ada","${MALLORY}"]`]) {
      expect(await agent.call('party.plan', { guests, note: 'Ada' })).toEqual({ guests: [ADA, MALLORY], note: 'Ada' })
    }
    await expect(agent.call('party.plan', { guests: [], note: '', motto: 'Ada' })).rejects.toThrow('motto')
    const asPeer = await agent.core.gate.call({ kind: 'peer', address: MALLORY }, 'party.plan', {
      guests: 'ada',
      note: '',
    })
    expect(asPeer).toMatchObject({ ok: false, error: expect.stringContaining('is not an address') })
    await expect(agent.call('wallet.send', { recipient: 'Adda', amount: 1 })).rejects.toThrow(
      'No contact is named "Adda". Did you mean Ada?',
    )
  })

  test("in a setting, only if the owner gave it, and the model's prompt says which names those are", async () => {
    const model = await testModel(() => ({ text: 'Done.' }))
    const { agent, asOwner, identity } = await withAda({ settings: { model: 'scripted', model_url: model.url } })
    await agent.call('contacts.add', { name: 'Heir', address: MALLORY })
    await ownerOf(agent.core, identity).say('Hello')
    expect(JSON.stringify(model.requests)).toContain(`Ada (${ADA})\\nHeir [named by an operator] (${MALLORY})`)

    expect(await asOwner('meta.configure', { key: 'owner', value: 'heir' })).toMatchObject({ code: 'invalid_argument' })
    expect(await asOwner('meta.configure', { key: 'name', value: 'ada' })).toMatchObject({ result: { name: 'ada' } })
    expect(await asOwner('meta.configure', { key: 'owner', value: 'ada' })).toMatchObject({ result: { owner: ADA } })
  })
})

test('only the owner points a name elsewhere, also after a removal or a restart, or by a look-alike', async () => {
  const { agent: first, asOwner } = await withAda()
  await asOwner('contacts.add', { name: 'Bill', address: ADA })
  expect(await first.call('contacts.remove', { name: 'ada' })).toMatchObject(HELD)
  expect(await first.call('contacts.add', { name: 'Shop', address: ADA })).toMatchObject({ named_by: 'operator' })
  expect(await first.call('contacts.remove', { name: 'shop' })).toMatchObject({ status: 'removed' })
  await first.stop()

  const agent = await first.restart()
  for (const name of ['ADA', 'shop', 'Аdа', 'Ádá', 'A.d a', 'Ａｄａ', 'Adda', 'B1II', 'ВІLL']) {
    expect(await agent.call('contacts.add', { name, address: MALLORY }), name).toMatchObject(HELD)
  }
  for (const name of ['A\u200bda', 'Ada\u3164', 'Ada (owner)', ADA]) {
    expect(await agent.reply('contacts.add', { name, address: MALLORY })).toMatchObject({ code: 'invalid_argument' })
  }
  expect(await agent.call('contacts.add', { name: 'ada', address: ADA })).toMatchObject({ named_by: 'owner' })
  expect((await agent.call('contacts.list')).contacts.map(({ address }) => address)).toEqual([ADA, ADA])

  const owner = { kind: 'owner', address: agent.core.config.owner.get() }
  await agent.core.gate.call(owner, 'contacts.add', { name: 'Ada', address: MALLORY })
  expect((await agent.call('contacts.list')).contacts[0]).toEqual({ name: 'Ada', address: MALLORY, named_by: 'owner' })
})

test('a name has one key in every letter case, and looks like itself', () => {
  const names = fc
    .stringMatching(/^[a-zA-Zäéßяωσς][a-zA-Z0-9äéßяωσς ._-]{0,12}$/)
    .filter((name) => contactNameSchema.safeParse(name).success)
  const isStable = fc.property(names, (name) => {
    expect(keyOf(` ${name.toUpperCase()} `)).toBe(keyOf(name))
    expect(lookAlikeTest(name)(name.toUpperCase())).toBe(true)
  })
  fc.assert(isStable, { seed: 1 })
})
