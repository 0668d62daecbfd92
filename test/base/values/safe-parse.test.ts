import { expect, test } from 'vitest'
import { safeParse } from '../../../src/base/values/schemas.ts'
import { invoiceSchema } from '../../../src/core/payments/payments.ts'
import { eventSchema, messageSchema, requestSchema } from '../../../src/features/tasks/protocol/wire.ts'

const part = { data: { text: 'hello' }, mediaType: 'application/json' }
const status = { state: 'TASK_STATE_COMPLETED', message: { metadata: {} } }
const ODD_VALUES = [
  undefined,
  null,
  '',
  'x'.repeat(5000),
  -1,
  0.5,
  true,
  [],
  [{}],
  {},
  JSON.parse('{"__proto__":{"a":"b"}}'),
]

/** The value with any one of its fields, at any depth, replaced by an odd one, or with an odd field added. */
function variantsOf(value) {
  if (typeof value !== 'object') return ODD_VALUES
  const withField = (key, field) => Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [key]: field })
  const changed = Object.keys(value).flatMap((key) => variantsOf(value[key]).map((field) => withField(key, field)))
  return [value, ...ODD_VALUES, ...changed, ...ODD_VALUES.map((field) => withField('text', field))]
}

test.each([
  ['request', requestSchema, { jsonrpc: '2.0', id: 1, method: 'GetTask', params: {}, serviceParameters: { a: 'b' } }],
  ['message', messageSchema, { messageId: 'id', role: 'ROLE_USER', parts: [part], metadata: {} }],
  ['event', eventSchema, { task: { id: 'id', status, artifacts: [{ artifactId: 'result', parts: [part] }] } }],
  ['invoice', invoiceSchema, { scheme: 'lez-shielded' }],
])('the schema of a busy %s takes and refuses what it did at first', (_, schema, valid) => {
  for (let use = 0; use < 1000; use++) safeParse(schema, valid)
  const outcomeOf = ({ success, data, error }) => ({ success, data, issues: error?.issues })
  for (const value of variantsOf(valid))
    expect(outcomeOf(safeParse(schema, value))).toEqual(outcomeOf(schema.safeParse(value)))
})
