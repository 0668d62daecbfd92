import { once } from 'node:events'
import { mkdirSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { AgentError } from '../../../src/base/values/errors.ts'
import { resultOf } from '../../../src/base/values/reply.ts'
import { fieldsOf, valuesOf } from '../../../src/features/owner/app/screens/forms.ts'
import { addScreens } from '../../../src/features/owner/app/screens/screens.ts'
import { ownerNetwork } from '../../support/owners.ts'

/** What the app's QML does: it asks for a screen, and hands back a step with the fields as they were typed. */
function appOf(device, agent) {
  addScreens(device.core)
  const run = async (skill, params) => resultOf(await device.device(`device.${skill}`, { agent, ...params }, {}))
  const act = ({ action, given }, fields = []) => run('act', { action, given, fields })
  return {
    run,
    act,
    screen: async (screen, chosen = {}, more = {}) =>
      run('screen', { screen, chosen, status: { ...(await run('call', { skill: 'meta.status' })), ...more } }),
    submit: ({ submit, fields = [] }, typed = {}) =>
      act(
        submit,
        fields.map((field) => ({ ...field, value: typed[field.label] ?? field.value })),
      ),
  }
}

async function ownedWithApp() {
  const network = ownerNetwork()
  const { owner, agent } = await network.owned()
  return { network, owner, agent, app: appOf(owner, agent.address) }
}

const buttonsOf = ({ sections }) => sections.flatMap(({ buttons = [] }) => buttons)
const formOf = (view, label) => buttonsOf(view).find((button) => button.label === label).form

test("every setting's form, saved as it opens, changes nothing", async () => {
  const { agent, app } = await ownedWithApp()
  const before = await agent.call('meta.settings')
  const { rows } = (await app.screen('all_settings')).sections[0]
  expect(rows.length).toBeGreaterThan(50)
  const refused = []
  for (const { title, buttons } of rows) {
    const { form } = await app.act(buttons[0].step)
    await app.submit(form).catch(({ message }) => message.endsWith('Fill this in.') || refused.push([title, message]))
  }
  expect(refused).toEqual([])
  expect(await agent.call('meta.settings')).toEqual(before)
})

test('a payment needs a unit, and goes to the address that was reviewed even if the name has moved since', async () => {
  const { network, owner, agent, app } = await ownedWithApp()
  const [ada, other] = await Promise.all([network.agent(), network.agent()])
  await owner.call('contacts.add', { name: 'Ada', address: ada.address })
  const form = formOf(await app.screen('payments'), 'Pay')
  await expect(app.submit(form, { To: 'ada', Amount: '5' })).rejects.toThrow('Amount: Write the amount with its unit')
  const review = (await app.submit(form, { To: ' ADA ', Amount: '5 nanolez', Memo: 'a\u202eb' })).form
  expect(review.party).toEqual({ address: ada.address, name: 'Ada', namedBy: 'owner' })
  await owner.call('contacts.add', { name: 'Ada', address: other.address })
  expect(await app.submit(review)).toEqual({ said: 'Paid 5 nanoLEZ.' })
  expect((await agent.call('wallet.history')).transactions[0]).toMatchObject({ to: ada.address, amount: '5' })
  const [row] = (await app.screen('payments')).sections[0].rows
  expect(row).toMatchObject({ value: '−5 nanoLEZ', party: { address: ada.address } })
  expect(row.detail).not.toContain('\u202e')
})

test("a seller's own name is only ever a claim, and the price that was shown is the most that is paid", async () => {
  const { network, agent, app } = await ownedWithApp()
  const seller = await network.agent({ settings: { name: 'Ada', offers: 'agent.echo=5' } })
  await agent.call('agent.card', { agent_address: seller.address })
  const [row] = (await app.screen('market')).sections[0].rows
  expect(row).toMatchObject({ value: '5 nanoLEZ', record: 'never hired', party: { name: 'Ada', namedBy: 'itself' } })
  const { form } = await app.act(row.buttons[0].step)
  expect((await app.submit(form, { Text: 'hello' })).form.lines).toContainEqual({
    name: 'Result › Text',
    value: 'hello',
  })
  await seller.call('meta.configure', { key: 'offers', value: 'agent.echo=6' })
  await app.submit(form).catch(() => {})
  expect(await agent.call('wallet.balance')).toMatchObject({ balance: '995' })
})

test('a held call shows each of its terms with its unit, and an approver sees the same', async () => {
  const { network, owner, agent, app } = await ownedWithApp()
  const [approver, payee] = await Promise.all([network.device(), network.agent()])
  await agent.call('meta.configure', { key: 'per_tx_limit', value: 60 })
  expect((await app.run('requests'))[0].lines).toContainEqual({ name: 'Params › Value', value: '60 nanoLEZ' })

  const typed = { People: `${owner.address}\r\n ${approver.address}\n`, 'For a spend above': '100 nanoLEZ' }
  await app.submit(formOf(await app.screen('spending'), 'Name approvers'), typed)
  const { form } = await app.submit(formOf(await app.screen('payments'), 'Pay'), {
    To: payee.address,
    Amount: '200 nanoLEZ',
  })
  expect(await app.submit(form)).toEqual({ said: 'Not done yet. It waits under Approvals.' })
  await approver.use(agent.address)
  const theirs = appOf(approver, agent.address)
  const spend = (await theirs.run('requests')).find(({ kind }) => kind === 'spend')
  expect(spend.lines.slice(0, 2)).toEqual([
    { name: 'Amount', value: '200 nanoLEZ' },
    { name: 'Recipient', value: payee.address },
  ])
  expect((await theirs.screen('fleet')).sections[0].rows).toMatchObject([{ state: 'You approve' }])
})

test('removing a budget keeps one that another device has added since the screen was drawn', async () => {
  const { agent, app } = await ownedWithApp()
  const form = formOf(await app.screen('spending'), 'Add a budget')
  const add = (name) => app.submit(form, { For: '"skill"', 'Its name': name, 'At most': '9 nanoLEZ' })
  await add('wallet.send')
  const [row] = (await app.screen('spending')).sections[1].rows
  expect(row).toMatchObject({ title: '9 nanoLEZ in 30 days', value: '9 nanoLEZ left' })
  await add('tab.open')
  await app.submit(row.buttons[0].form)
  expect((await agent.call('wallet.balance')).budgets).toMatchObject([{ skill: 'tab.open' }])
})

test('notifications are set up, tried and turned off, and their URL is never shown again', async () => {
  const { app } = await ownedWithApp()
  const paths = []
  const server = createServer((request, response) => response.end(String(paths.push(request.url))))
  onTestFinished(() => void server.close())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const row = async () => (await app.screen('reaching_you')).sections[0].rows[0]
  await app.submit((await row()).buttons[0].form, {
    'URL or command': `http://127.0.0.1:${server.address().port}/hush`,
  })
  const on = await row()
  expect(JSON.stringify(on)).not.toContain('hush')
  await app.act(on.buttons[0].step)
  expect(paths).toEqual(['/hush'])
  await app.act(on.buttons[2].step)
  expect(await row()).toMatchObject({ value: 'Off' })
})

test('a folder of the vault can be looked into', async () => {
  const { agent, app } = await ownedWithApp()
  const folder = join(agent.core.home, 'files/Receipts')
  mkdirSync(folder, { recursive: true })
  writeFileSync(join(folder, 'hotel.txt'), 'paid')
  await agent.call('storage.upload', { path: 'Receipts' })
  const [{ buttons }] = (await app.screen('vault')).sections[0].rows
  const inside = await app.screen('vault', buttons.find(({ label }) => label === 'Look inside').show)
  expect(inside.sections).toMatchObject([{ title: 'In “Receipts”', rows: [{ title: 'hotel.txt', detail: '4 B' }] }])
})

test('files on no other machine are warned of', async () => {
  const { app } = await ownedWithApp()
  for (const screen of ['overview', 'vault']) {
    const { warnings } = await app.screen(screen, {}, { storage: { single_copy: 2 } })
    expect(warnings).toContain('2 files in the vault are on no other machine.')
  }
})

test('a form gives values of the types that its schema names', () => {
  const properties = {
    count: { type: 'integer' },
    id: { type: 'string' },
    big: { type: 'integer' },
    tags: { type: 'array', items: { type: 'string' } },
    size: { type: 'object', properties: { width: { type: 'number' }, unit: { enum: ['cm', 1] } } },
    draft: { type: 'boolean' },
    left_out: { type: 'boolean' },
  }
  const typed = [' 3 ', '007', '9007199254740993', 'a, b\r\n\r\n c', '0.5', '1', '', '']
  const fields = fieldsOf({ type: 'object', properties, required: ['draft'] }, 'params', 'Input')
  expect(valuesOf(fields.map((field, place) => ({ ...field, value: typed[place] }))).params).toEqual({
    count: 3,
    id: '007',
    big: '9007199254740993',
    tags: ['a, b', 'c'],
    size: { width: 0.5, unit: 1 },
    draft: false,
  })
})

test("any seller's schema makes a form of bounded size, and any typing is read or refused with a cause", () => {
  const { schema } = fc.letrec((tie) => ({
    schema: fc.oneof(
      { maxDepth: 5 },
      fc.jsonValue({ maxDepth: 1 }),
      fc.record(
        {
          type: fc.constantFrom('object', 'array', 'string', 'integer', 'boolean', ['string', 'null'], 7),
          properties: fc.dictionary(fc.constantFrom('a', 'text', '__proto__', 'constructor', ''), tie('schema')),
          items: tie('schema'),
          anyOf: fc.array(tie('schema'), { maxLength: 2 }),
          enum: fc.jsonValue({ maxDepth: 1 }),
          required: fc.jsonValue({ maxDepth: 1 }),
          default: fc.jsonValue({ maxDepth: 1 }),
        },
        { requiredKeys: [] },
      ),
    ),
  }))
  fc.assert(
    fc.property(schema, fc.oneof(fc.string(), fc.json()), (given, value) => {
      const fields = fieldsOf(JSON.parse(JSON.stringify(given)), 'params', 'Input')
      expect(fields.length).toBeLessThanOrEqual(40)
      try {
        valuesOf(fields.map((field) => ({ ...field, value })))
      } catch (error) {
        expect(error).toBeInstanceOf(AgentError)
      }
      expect(Object.keys(Object.prototype)).toEqual([])
    }),
    { seed: 1, numRuns: 200 },
  )
})
