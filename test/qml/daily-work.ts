// Parts of one owner's day in the app, in the order in which app.test.ts goes through them.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect } from 'vitest'

const SHORTEN = `export default {
  name: 'text.shorten',
  description: 'Keeps the first sentences of a text.',
  input: {
    type: 'object',
    properties: {
      text: { type: 'string', description: 'The text to shorten.' },
      sentences: { type: 'integer', minimum: 1, description: 'How many to keep.' },
      layout: { enum: ['paragraph', 'list'], default: 'paragraph' },
    },
    required: ['text', 'sentences'],
  },
  run({ text, sentences, layout }) {
    const kept = text.match(/[^.]+\\./g).slice(0, sentences).map((sentence) => sentence.trim())
    return { summary: kept.join(layout === 'list' ? '\\n' : ' '), sentences_left_out: text.split('.').length - 1 - kept.length }
  },
}`

const SORT = `import { readFileSync, writeFileSync } from 'node:fs'
export default {
  name: 'list.sort',
  description: 'Sorts the lines of a file.',
  takesFiles: true,
  givesFiles: true,
  run(_, { files, outputFolder }) {
    const lines = readFileSync(files[0].path, 'utf8').split('\\n').sort()
    writeFileSync(outputFolder + '/sorted.txt', lines.join('\\n'))
    return { lines: lines.length }
  },
}`

export function sellerFlags(dir) {
  const folder = join(dir, 'skills')
  mkdirSync(folder)
  writeFileSync(join(folder, 'shorten.mjs'), SHORTEN)
  writeFileSync(join(folder, 'sort.mjs'), SORT)
  return ['--skills-dir', folder, '--offer', 'text.shorten=1.25 LEZ,list.sort=0']
}

async function setting(agent, key) {
  return (await agent.call('meta.settings', { key })).settings[0].value
}

export async function hireAndAccount(app, { agent, recipient, dir }) {
  await app.click('Tasks')
  await app.click('Marketplace')
  await app.click('Look again')
  await app.shows('text.shorten\ncalls itself “Wordsmith”')
  await app.click('Hire: text.shorten')
  await app.type('Text', 'The ferry leaves at nine. Bring a coat. Lunch is on board.')
  await app.type('Sentences', 'two')
  await app.click('Hire for 1.25 LEZ')
  await app.shows('Sentences: "two" is not a number')
  await app.type('Sentences', '2')
  await app.click('list')
  await app.look('hire')
  await app.click('Hire for 1.25 LEZ')
  await app.shows('Result › Summary\nThe ferry leaves at nine.\nBring a coat.\n')
  await app.look('result')
  await app.press('Esc')
  await app.shows('Record: 1 done')
  await app.look('marketplace')

  writeFileSync(join(dir, 'Guests.txt'), 'Noor\nAda')
  await app.click('Hire: list.sort')
  await app.click('Choose a file')
  await app.choose('request', join(dir, 'Guests.txt'))
  await app.look('hire-files')
  await app.click('Hire for free')
  await app.click('Save sorted.txt (8 B)')
  await app.choose('download', join(dir, 'sorted.txt'))
  await app.shows(`Saved ${join(dir, 'sorted.txt')}`)
  expect(readFileSync(join(dir, 'sorted.txt'), 'utf8')).toBe('Ada\nNoor')
  await app.look('result-files')
  await app.click('Close')
  await app.click('History')
  await app.shows('1.25 LEZ\nDone')

  await app.click('Money')
  await app.click('Tabs')
  await app.click('Open a tab')
  await app.type('Seller', recipient)
  await app.type('Deposit', '5 LEZ')
  await app.press('Return')
  await app.shows('The deposit is on its way.')
  await expect
    .poll(async () => (await agent.call('tab.list')).tabs, { timeout: 40_000 })
    .toMatchObject([{ state: 'open' }])
  await agent.call('agent.task', { agent: recipient, skill: 'text.shorten', params: { text: 'A. B.', sentences: 1 } })
  await app.click('Accounts')
  await app.shows('text.shorten\n2 tasks\n2.5 LEZ')
  await app.press('Esc')
  await app.look('accounts')
}

export async function nameAndPay(app, { agent, recipient }) {
  await agent.call('contacts.add', { name: 'Print shop', address: `0x${'5c1e7a90b3'.repeat(4)}` })
  await app.click('Contacts')
  await app.shows('Print shop, named by an operator')
  await app.click('Name')
  await app.type('Name', 'Wordsmith')
  await app.press('Return')
  await app.usable('Pay: Wordsmith')
  await app.press('Esc')
  await app.look('contacts')
  await app.click('Pay: Wordsmith')
  await app.type('Amount', '16.25')
  await app.type('Memo', 'March retainer')
  await app.click('Review')
  await app.shows('Amount: Write the amount with its unit')
  await app.look('pay')
  await app.type('Amount', '16.25 lez')
  await app.click('Review')
  await app.shows(`Recipient\n${recipient}`)
  await app.usable('Pay 16.25 LEZ')
  await app.look('pay-review')
  await app.click('Pay 16.25 LEZ')
  await app.shows('Paid 16.25 LEZ.')
  await app.press('Esc')

  await app.click('Money')
  await app.click('Tabs')
  await app.shows('1.25 LEZ spent of 5 LEZ\nWordsmith')
  await app.look('tabs')
  await app.click('Close tab')
  await expect
    .poll(async () => (await agent.call('tab.list')).tabs, { timeout: 40_000 })
    .toMatchObject([{ state: 'closed' }])
  await app.press('Esc')
  await app.click('Tasks')
  await app.shows('on a tab')
  await app.look('tasks')
}

export async function setPolicy(app, { agent, recipient }) {
  await app.click('Tasks')
  await app.click('Skills')
  await app.type('Search', 'echo\n')
  await app.hides('wallet.send')
  await app.click('More: agent.echo')
  await app.click('Offer')
  await app.type('Price', '0.5 LEZ\n')
  await app.click('Run: agent.echo')
  await app.type('Text', '<b>hello</b>\n')
  await app.shows('Text\n<b>hello</b>\nClose')
  await app.press('Esc')
  await app.usable('Withdraw')
  await app.press('Esc')
  await app.look('skills')

  await app.click('Settings')
  await app.click('You')
  await app.shows('(this one)')
  await app.look('you')
  await app.click('All settings')
  await app.shows('Approval')
  await app.look('all-settings')
  await app.type('Search', 'approval\n')
  await app.click('Change: Approval time')
  await app.type('Approval time', '2 days\n')
  await app.shows('2 days\nChange')

  await app.click('Spending')
  await app.click('Change: Most for one spend')
  await app.type('Most for one spend', '25 LEZ\n')
  await app.click('Add a budget')
  await app.type('Its name', 'wordsmith')
  await app.type('At most', '120 LEZ\n')
  await app.click('Make a list')
  await app.click('Wordsmith')
  await app.click('Save')
  await app.usable('Allow anyone')
  await app.shows('120 LEZ in 30 days\nWordsmith')
  await app.press('Esc')
  await app.look('settings')
  expect(await setting(agent, 'allowed_recipients')).toEqual([recipient])
  expect(await agent.call('meta.status')).toMatchObject({ offers: { 'agent.echo': '500000000' } })
}

export async function keepFiles(app, { agent, seller, dir }) {
  const folder = join(agent.path, 'files/Receipts')
  mkdirSync(folder, { recursive: true })
  for (const name of ['ferry.txt', 'hotel.txt']) writeFileSync(join(folder, name), `${name}\n`.repeat(3000))
  await agent.call('storage.upload', { path: 'Receipts' })
  for (const rows of [400, 520]) await agent.call('storage.upload', { label: 'Budget.csv', data: 'a,1\n'.repeat(rows) })

  await app.click('Vault')
  await app.click('Save: Trip plan #1.txt')
  await app.choose('download', join(dir, 'copy.txt'))
  await app.shows('copy.txt')
  expect(readFileSync(join(dir, 'copy.txt'), 'utf8')).toBe('a private plan')
  await app.press('Esc')
  await app.click('More: Budget.csv')
  await app.look('vault')
  await app.click('Versions')
  await app.shows('Versions of “Budget.csv”')
  await app.click('More: Budget.csv')
  await app.click('Delete')
  await app.click('Delete it')
  await app.shows('Deleted.')
  expect((await agent.call('storage.list', { label: 'Budget.csv' })).objects).toMatchObject([{ size: 1600 }])

  await app.type('Search', 'HOTEL\n')
  await app.click('Share: hotel.txt')
  await app.type('With', 'Wordsmith\n')
  await app.shows('Shared.')
  await app.look('vault-search')
  await expect.poll(async () => (await seller.call('storage.list')).objects, { timeout: 40_000 }).toHaveLength(1)
}

/** The app's key gives the seller away, and stays on as one of its approvers. */
export async function approveForAnother(app, { agent, seller, recipient }) {
  const { owner, address: heir } = await agent.call('meta.status')
  await app.click('Choose an agent')
  await app.click('Wordsmith')
  await app.shows('Limit for one spend\n0 LEZ')
  await app.click('Settings')
  await app.click('Name approvers')
  await app.type('People', owner)
  await app.type('How many must sign', '1')
  await app.type('For a spend above', '1 LEZ\n')
  await app.usable('Drop the rule')
  await app.click('You')
  await app.type('New owner’s address', heir)
  await app.click('Hand over')
  await app.click('Give it away')
  await app.shows('Limit for one spend\n25 LEZ')
  await app.click('Choose an agent')
  await app.click('Pair another agent…')
  await app.type('Pairing code or address', `${recipient}\n`)
  await app.shows('You are an approver')
  expect(await app.read()).not.toContain('Settings')
  await seller.call('wallet.send', { recipient: heir, amount: '2 LEZ' })
  await app.usable('Approve')
  await app.look('approver')
  await app.click('Approve')
  await app.shows('Done')
  await app.click('Remove from this device')
  await app.shows('Limit for one spend\n25 LEZ')
}
