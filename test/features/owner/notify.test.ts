import { once } from 'node:events'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import fc from 'fast-check'
import { expect, onTestFinished, test, vi } from 'vitest'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import { targetSchema } from '../../../src/features/owner/notify/target.ts'
import { findSandbox } from '../../../src/features/plugins/sandbox/bubblewrap.ts'
import { operator, tempDir, withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

async function webhook() {
  const hook = { url: '', status: 200, taken: [], tries: 0 }
  const server = createServer(async (request, response) => {
    const body = await text(request)
    hook.tries++
    if (hook.status === 200) hook.taken.push({ body, headers: request.headers })
    response.writeHead(hook.status, { location: '/elsewhere' }).end()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  hook.url = `http://127.0.0.1:${server.address().port}/secret-topic`
  return hook
}

async function notifying(notify, settings = {}) {
  const market = testMarket()
  const payee = await market.agent()
  const agent = await market.buyer({ name: 'Clerk', notify, ...settings })
  withOwner(agent.core)
  return { market, agent, payee, overspend: () => agent.call('wallet.send', { recipient: payee.address, amount: 77 }) }
}

test('a held request is told with nothing private, and routine notices are not', async () => {
  const hook = await webhook()
  const { market, agent, payee, overspend } = await notifying(hook.url)
  await agent.call('wallet.send', { recipient: payee.address, amount: 1 })
  await overspend()
  await market.until(() => hook.taken.length > 0)
  await market.pass(2 * MINUTE_MS)
  expect(hook.taken.map(({ body }) => JSON.parse(body))).toEqual([
    { agent: 'Clerk', kind: 'approval_held', count: 1, text: 'Clerk: A request was held for your approval.' },
  ])
  expect(JSON.stringify(await agent.call('meta.settings'))).not.toContain('secret-topic')
})

test('details and headers go out only when asked for, and ntfy gets plain text', async () => {
  const hook = await webhook()
  const target = { url: hook.url, format: 'text', headers: { Authorization: 'Bearer t' } }
  const { market, payee, overspend } = await notifying(target, { notify_details: true })
  await overspend()
  await market.until(() => hook.taken.length > 0)
  expect(hook.taken[0].body).toMatch(
    new RegExp(`^Clerk: A request was held for your approval. Pay 77.*${payee.address}`),
  )
  expect(hook.taken[0].headers.authorization).toBe('Bearer t')
})

test('what the target refuses is tried again after a restart, as one notification, and doctor says so', async () => {
  const hook = await webhook()
  hook.status = 307
  const { market, agent } = await notifying(hook.url)
  for (let n = 0; n < 500; n++) agent.core.notices.emit({ kind: 'refund_overdue', text: `Private ${n}` })
  await market.until(() => hook.tries > 1)
  const findings = JSON.stringify(await agent.call('meta.doctor'))
  expect(findings).toContain('status 307')
  expect(findings).not.toContain('secret-topic')
  await agent.crash()
  hook.status = 200
  await agent.restart()
  await market.until(() => hook.taken.length > 0)
  expect(JSON.parse(hook.taken[0].body).text).toBe('Clerk: 500 alerts need your attention (refund overdue).')
})

test.skipIf(!(await findSandbox()).works)('a command gets the text as text, and cannot read the home', async () => {
  // The sandbox hides /dev/shm, where the tests keep their files.
  vi.stubEnv('TMPDIR', '/tmp')
  onTestFinished(() => void vi.unstubAllEnvs())
  const folder = join(tempDir(), 'hook')
  mkdirSync(folder)
  const { agent } = await notifying(null, { name: '$(echo run) `id`' })
  const script = join(folder, 'tell.sh')
  writeFileSync(script, `cat > "$1/told"; cat ${agent.home}/recovery-phrase >> "$1/told"; true`)
  await agent.apply({ settings: { notify: `sh ${script} ${folder}` } })
  expect(await agent.begin('notify.test')).toEqual({ status: 'delivered' })
  expect(readFileSync(join(folder, 'told'), 'utf8')).toBe('$(echo run) `id`: Notifications reach you here.\n')
  await agent.apply({ settings: { notify: 'false' } })
  await expect(agent.begin('notify.test')).rejects.toThrow('The command ended with 1')
})

test('only the owner can move or silence notifications', async () => {
  const { agent } = await notifying((await webhook()).url)
  for (const value of [null, 'true']) {
    const reply = await agent.core.gate.call(operator, 'meta.configure', { key: 'notify', value })
    expect(reply.result.status).toBe('needs_owner_approval')
  }
})

test('a target is read as typed, and reads back from its stored form', () => {
  expect(targetSchema.parse(' HTTPS://ntfy.example/topic\r\n')).toEqual({ url: 'HTTPS://ntfy.example/topic' })
  expect(targetSchema.safeParse('mail -s "a b" me').error.message).toContain('No shell reads the command')
  expect(targetSchema.safeParse('https://me:pw@host.example').error.message).toContain('Authorization')
  const typed = fc.oneof(fc.string(), fc.webUrl(), fc.json())
  fc.assert(
    fc.property(typed, (given) => {
      const { success, data } = targetSchema.safeParse(given)
      if (success) expect(targetSchema.parse(JSON.parse(JSON.stringify(data)))).toEqual(data)
    }),
    { seed: 1, numRuns: 300 },
  )
})

test("details leave out a held call's parameters, which can be a key or a private text", async () => {
  const hook = await webhook()
  const { market, agent } = await notifying(hook.url, { notify_details: true })
  await agent.call('meta.configure', { key: 'model_key', value: 'sk-private' })
  await market.until(() => hook.taken.length > 0)
  expect(JSON.parse(hook.taken[0].body).text).toBe('Clerk: A request was held for your approval. Run meta.configure.')
})
