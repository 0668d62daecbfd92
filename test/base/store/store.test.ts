import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it, onTestFinished } from 'vitest'
import * as z from 'zod'
import { systemClock } from '../../../src/base/async/clock.ts'
import { Store } from '../../../src/base/store/store.ts'
import { confinePath } from '../../../src/core/gate/paths.ts'
import { operator, tempDir, testCore } from '../../support/core.ts'

const STEPS = ['CREATE TABLE t (n INTEGER PRIMARY KEY, data BLOB)']

function open(path = join(tempDir(), 'db'), steps = STEPS) {
  const store = new Store(path, systemClock)
  onTestFinished(() => store.abandon())
  store.migrate('test', steps)
  const insert = (n, data = null) => store.run('INSERT INTO t (n, data) VALUES (?, ?)', n, data)
  return { store, path, insert, rows: () => store.rows(z.any(), 'SELECT n FROM t').map((row) => row.n) }
}

describe('the store', () => {
  it('commits many writes at once, and loses only what was not durable', async () => {
    const { store, path, insert } = open()
    let commits = 0
    store.committing.on(() => commits++)
    await Promise.all([1, 2, 3].map(async (n) => insert(n) && store.durable()))
    insert(4)
    store.abandon()
    expect([commits, open(path).rows()]).toEqual([1, [1, 2, 3]])
  })

  it("undoes a failed unit of work, and keeps others' writes", async () => {
    const { store, insert, rows } = open()
    insert(1)
    expect(() => store.atomically(() => [insert(2), insert(1)])).toThrow('UNIQUE')
    await store.durable()
    expect(rows()).toEqual([1])
  })

  it('undoes only the inner work that failed, in cells and in memory too', () => {
    const { store, insert, rows } = open()
    const cell = store.cell('name', z.number())
    const undone = []
    const failing = (n) => () => {
      store.onUndo(() => undone.push(n))
      insert(n)
      cell.set(n)
      throw new Error('No.')
    }
    store.atomically(() => {
      expect(() => store.atomically(failing(1))).toThrow('No.')
      insert(2)
      cell.set(2)
      store.onUndo(() => undone.push(2))
      const outer = () => [store.atomically(() => store.onUndo(() => undone.push(3))), failing(4)()]
      expect(() => store.atomically(outer)).toThrow('No.')
    })
    expect([rows(), cell.get(), undone]).toEqual([[2], 2, [1, 4, 3]])
  })

  it('undoes memory only once the writes are undone, so that an undo keeps no cell that was rolled back', () => {
    const { store } = open()
    const cell = store.cell('name', z.number())
    const failing = () => {
      store.onUndo(() => cell.get())
      cell.set(1)
      throw new Error('No.')
    }
    expect(() => store.atomically(failing)).toThrow('No.')
    expect(cell.get()).toBeUndefined()
  })

  it('applies each migration once', () => {
    const { store, path, insert } = open()
    insert(1)
    store.close()
    const later = open(path, [...STEPS, 'UPDATE t SET n = n + 1'])
    later.store.close()
    expect(open(path, [...STEPS, 'UPDATE t SET n = n + 1']).rows()).toEqual([2])
  })

  it('stops for good when the disk is full, with the last commit intact', async () => {
    const { store, path, insert } = open()
    insert(1)
    await store.durable()
    store.has('PRAGMA max_page_count = 20')
    const failures = []
    store.failed.on((error) => failures.push(error.message))
    insert(2)
    const durable = store.durable()
    expect(() => insert(3, Buffer.alloc(1e6))).toThrow('disk is full')
    await expect(durable).rejects.toThrow('could not be written')
    expect([failures.length, open(path).rows()]).toEqual([1, [1]])
  })
})

describe('paths in skills', () => {
  const confine = (core, path, handedPaths = []) => confinePath(core, { caller: operator, handedPaths }, path)

  it('stay inside the files folder, links included', async () => {
    const core = testCore()
    const files = join(core.home, 'files')
    expect(await confine(core, 'new/..dots.txt')).toBe(join(files, 'new/..dots.txt'))
    symlinkSync(core.home, join(files, 'out'))
    symlinkSync(join(core.home, 'not-there-yet'), join(files, 'dangling'))
    for (const path of ['../agent.db', core.home, `${files}-sibling/x`, 'out/agent.db', 'out/new/file', 'dangling']) {
      await expect(confine(core, path)).rejects.toMatchObject({ code: 'forbidden' })
    }
    expect(await confine(core, '/handed/in', ['/handed/in'])).toBe('/handed/in')
  })

  it("never reach another home, such as the owner's", async () => {
    const core = testCore()
    const outer = tempDir()
    mkdirSync(join(outer, 'owner'))
    for (const name of ['home.json', 'recovery-phrase']) writeFileSync(join(outer, 'owner', name), '')
    core.config.filesDir.set(outer)
    for (const path of ['owner/recovery-phrase', 'owner/skills/new.json']) {
      await expect(confine(core, path)).rejects.toMatchObject({ code: 'forbidden' })
    }
  })

  it('never reach the home or the skills through a files folder that holds them', async () => {
    const outer = tempDir()
    mkdirSync(join(outer, 'home'))
    const core = testCore({ home: join(outer, 'home') })
    core.closedFolders.push(() => join(outer, 'skills'))
    core.config.filesDir.set(outer)
    expect(await confine(core, 'a.txt')).toBe(join(outer, 'a.txt'))
    for (const path of ['home/recovery-phrase', 'skills/new.json']) {
      await expect(confine(core, path)).rejects.toMatchObject({ code: 'forbidden' })
    }
  })
})
