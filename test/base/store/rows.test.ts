import { expect, it } from 'vitest'
import * as z from 'zod'
import { systemClock } from '../../../src/base/async/clock.ts'
import { jsonColumn } from '../../../src/base/store/rows.ts'
import { Store } from '../../../src/base/store/store.ts'
import { replySchema } from '../../../src/base/values/schemas.ts'

const noteRow = z.object({ id: z.number(), body: jsonColumn(z.object({ text: z.string() })) })

function storeWith(body: string) {
  const store = new Store(':memory:', systemClock)
  store.migrate('notes', ['CREATE TABLE notes (body TEXT, id INTEGER PRIMARY KEY)'])
  store.insert('notes', { id: 7, body })
  return store
}

it('reads rows, single values and counts through their schemas', () => {
  const store = storeWith('{"text":"milk"}')
  expect(store.rows(noteRow, 'SELECT * FROM notes')).toEqual([{ id: 7, body: { text: 'milk' } }])
  expect(store.values(z.number(), 'SELECT id FROM notes')).toEqual([7])
  expect(store.value(z.number(), 'SELECT min(id) FROM notes WHERE id > ?', 7)).toBeUndefined()
  expect([store.count('SELECT sum(id) FROM notes WHERE id > ?', 7), store.has('SELECT 1 FROM notes')]).toEqual([
    0,
    true,
  ])
})

it.each(['{"text":["private"]}', '{"text":"private'])('reports %s as damage, without quoting it', (body) => {
  const read = () => storeWith(body).row(noteRow, 'SELECT * FROM notes')
  expect(read).toThrow(
    expect.objectContaining({ code: 'damaged', message: expect.stringContaining('unexpected body') }),
  )
  expect(read).toThrow(expect.objectContaining({ message: expect.not.stringContaining('private') }))
})

it('reads back the reply of a skill that returned nothing', () => {
  expect(jsonColumn(replySchema).parse(JSON.stringify({ ok: true, result: undefined }))).toMatchObject({ ok: true })
})
