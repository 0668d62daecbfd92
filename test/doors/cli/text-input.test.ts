import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { entryPath } from '../../../src/base/package.ts'
import { decodeText } from '../../../src/base/values/decode.ts'
import { writeBackup } from '../../../src/features/backup/backup.ts'
import { ownerNetwork } from '../../support/owners.ts'
import { testMachine } from '../../support/processes.ts'

const inWindows1252 = (text) => Buffer.from(text, 'latin1')
const inUtf16 = (text) => Buffer.from(text, 'utf16le')

test('text is either read exactly or refused', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'grapheme' }), (text) => {
      expect(decodeText(Buffer.from(text), 'It')).toBe(text)
      expect(() => decodeText(inWindows1252(`Käse${text.replace(/[^ -~]/g, '')}`), 'It')).toThrow('Windows-1252')
      for (const mark of ['', '\ufeff']) expect(() => decodeText(inUtf16(`${mark}a${text}`), 'It')).toThrow('UTF-16')
    }),
    { seed: 1 },
  )
})

test('arguments, passphrases and phrases in another encoding are refused by its name, and nothing is done', async () => {
  const machine = testMachine()
  const [home, fresh] = [machine.home('agent'), machine.home('fresh')]
  await home.up()
  const params = inWindows1252('{"data":"Käse"}')
  writeFileSync(join(machine.dir, 'params.json'), params)
  writeFileSync(join(machine.dir, 'pass.txt'), inWindows1252('Grüße aus Köln'))
  writeFileSync(join(machine.dir, 'words.txt'), inUtf16('\ufeffabandon ability'))
  for (const [where, args, input, encoding] of [
    [home, ['call', 'storage.upload', '@params.json'], '', 'Windows-1252'],
    [home, ['call', 'storage.upload', '@-'], params, 'Windows-1252'],
    [home, ['backup', 'agent.age', '--passphrase-file', 'pass.txt'], '', 'Windows-1252'],
    [fresh, ['restore', '--phrase'], inUtf16('abandon ability'), 'UTF-16'],
    [fresh, ['owner', 'init', '--restore', 'words.txt'], '', 'UTF-16'],
  ]) {
    expect(await where.run(args, { input })).toMatchObject({ code: 1, stderr: expect.stringContaining(encoding) })
  }
  const garbled = await home.run(['backup', 'agent.age'], { env: { AGENT_BACKUP_PASSPHRASE: 'K\ufffdln' } })
  expect(garbled.stderr).toContain('not UTF-8')
  expect((await home.json('files')).objects).toEqual([])
  expect(existsSync(join(machine.dir, 'agent.age'))).toBe(false)
})

test('a backup that was made with such a passphrase file still opens with it', async () => {
  const { home, core } = await ownerNetwork().agent()
  const machine = testMachine()
  const misread = inWindows1252('Grüße aus Köln')
  const snapshot = async (path) => core.store.snapshot(path)
  await writeBackup({ home, snapshot, path: join(machine.dir, 'agent.age'), passphrase: misread.toString() })
  const restore = (passphrase) => {
    writeFileSync(join(machine.dir, 'pass.txt'), passphrase)
    return machine.home('fresh').run(['restore', 'agent.age', '--passphrase-file', 'pass.txt'])
  }
  expect((await restore(inWindows1252('Grüße aus Zürich'))).stderr).toContain('Windows-1252')
  expect((await restore(misread)).code).toBe(0)
})

test('the file that serves `agent call` stays small', () => {
  expect(readFileSync(entryPath('agent')).length).toBeLessThan(28 * 1024)
})
