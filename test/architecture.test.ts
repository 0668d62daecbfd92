import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, sep } from 'node:path'
import { expect, it } from 'vitest'
import { packagePath } from '../src/values/package.ts'

/** The floors as docs/architecture.md lists them, top first. The linter refuses circles among files. */
const floors = readFileSync(packagePath('docs/architecture.md'), 'utf8')
  .match(/^\| Floor .*?\n\n/ms)[0]
  .split('\n')
  .map((row) => [...(row.split('|')[2] ?? '').matchAll(/`([\w.]+)\/?`/g)].map((match) => match[1]))
  .filter((folders) => folders.length > 0)

const floorOf = (file) => floors.findIndex((folders) => folders.includes(file.split(sep)[0]))
const files = readdirSync(packagePath('src'), { recursive: true }).filter((file) => file.endsWith('.ts'))

it('the architecture page lists every folder of src, and no other', () => {
  expect(floors.flat().sort()).toEqual(readdirSync(packagePath('src')).sort())
})

it('imports point down', () => {
  const upward = files.flatMap((file) =>
    [...readFileSync(packagePath(`src/${file}`), 'utf8').matchAll(/(?:from |import ?\(?)'(\.[^']+\.ts)'/g)]
      .map((match) => join(dirname(file), match[1]))
      .filter((target) => !target.startsWith('..') && floorOf(target) < floorOf(file))
      .map((target) => `${file} -> ${target}`),
  )
  expect(upward).toEqual([])
})
