import { createHash, verify } from 'node:crypto'
import { readFileSync } from 'node:fs'
import canonicalize from 'canonicalize'
import { expect, test } from 'vitest'
import { Identity } from '../../../src/base/identity/identity.ts'
import { contentTopicOf, encodePresence } from '../../../src/features/tasks/discovery/announcement.ts'
import { signReceipt, verifiedReceipt } from '../../../src/features/tasks/protocol/payment-extension.ts'
import { requestSchema, taskIdOf } from '../../../src/features/tasks/protocol/wire.ts'

const page = readFileSync(new URL('../../../docs/protocols/a2a-binding.md', import.meta.url), 'utf8')
const examples = [...page.matchAll(/```json\n(.*?)```/gs)].map(([, text]) => JSON.parse(text))
const [request, vectors] = ['jsonrpc', 'providerSecret'].map((field) => examples.find((example) => field in example))
const provider = new Identity(`${'abandon '.repeat(23)}art`)
const { success, resultDigest, completedAt, signature, ...terms } = vectors.receipt
const deal = { ...terms, result: [{ data: { text: 'hi' } }] }

test("the specification's examples are what the code produces", () => {
  expect(requestSchema.parse(request)).toEqual(request)
  expect({
    providerSecret: provider.signingSecret().toString('hex'),
    contentTopic: contentTopicOf('public'),
    presence: JSON.parse(
      encodePresence(provider, 'public', { atMs: vectors.presence.atMs, ttlSeconds: 0, cardDigest: null }),
    ),
    receipt: signReceipt(provider, { ...deal, taskId: taskIdOf(deal.buyer, provider.address, 'm1') }, completedAt),
  }).toEqual(vectors)
})

test("they follow from the specification's words alone", () => {
  const sha256 = (text) => createHash('sha256').update(text).digest('hex')
  const isSigned = (purpose, text, signed) =>
    verify(
      null,
      Buffer.from(`logos-agent/1/${purpose}\0${text}`),
      provider.signingKey,
      Buffer.from(signed, 'base64url'),
    )
  expect(deal.taskId).toBe(sha256(`${deal.buyer}\n${deal.provider}\nm1`).slice(0, 32))
  expect(resultDigest).toBe(sha256('[{"data":{"text":"hi"}}]'))
  expect(isSigned('a2a-receipt', canonicalize({ ...terms, success, resultDigest, completedAt }), signature)).toBe(true)
  expect(isSigned('a2a-presence', `${vectors.presence.atMs}\n0\n\npublic`, vectors.presence.signature)).toBe(true)
})

test('a receipt is good for no more than was paid, and for its own result only', () => {
  const changes = [{}, { amount: '4' }, { result: [] }]
  const checked = changes.map((change) => verifiedReceipt([vectors.receipt], { ...deal, ...change }))
  expect(checked).toEqual([vectors.receipt, undefined, undefined])
})
