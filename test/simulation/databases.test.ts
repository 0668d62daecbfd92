import { join } from 'node:path'
import { expect, it } from 'vitest'
import { tempDir } from '../support/core.ts'
import Database, { useDatabases } from './databases.ts'

it('keeps what a process commits after an earlier one was killed with its transaction open', () => {
  const path = join(tempDir(), 'agent.db')
  useDatabases('killed at the first start')
  Database(path).exec('BEGIN EXCLUSIVE')
  const second = Database(path)
  second.exec('BEGIN')
  second.exec('CREATE TABLE kept (value); INSERT INTO kept VALUES (1); COMMIT')
  second.close()
  expect(Database(path).prepare('SELECT value FROM kept').all()).toEqual([{ value: 1 }])
})
