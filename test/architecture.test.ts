import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join, sep } from 'node:path'
import { expect, it } from 'vitest'
import { packagePath } from '../src/base/package.ts'
import { testNetwork } from './support/agents.ts'

const page = readFileSync(packagePath('docs/architecture.md'), 'utf8')
const foldersIn = (text) => [...text.matchAll(/`(\w+)\/`/g)].map((match) => match[1])

/** The floors as docs/architecture.md lists them, top first. The linter refuses circles among files. */
const floors = page
  .match(/^\| Floor .*?\n\n/ms)[0]
  .split('\n')
  .filter((row) => row.startsWith('| `'))
  .map((row) => row.split('|'))
  .map(([, floor, folders]) => ({ name: foldersIn(floor)[0], folders: foldersIn(folders) }))

const floorOf = (file) => floors.findIndex(({ name }) => name === file.split(sep)[0])
const files = readdirSync(packagePath('src'), { recursive: true }).filter((file) => file.endsWith('.ts'))
const subfoldersOf = (path) =>
  readdirSync(packagePath(path), { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map((entry) => entry.name)

it('the architecture page lists every floor of src with its folders, and no other', () => {
  expect(Object.fromEntries(floors.map(({ name, folders }) => [name, folders]))).toEqual(
    Object.fromEntries(subfoldersOf('src').map((floor) => [floor, subfoldersOf(`src/${floor}`)])),
  )
})

const imports = files.flatMap((file) =>
  [...readFileSync(packagePath(`src/${file}`), 'utf8').matchAll(/(?:from |import ?\(?)'(\.[^']+\.ts)'/g)]
    .map((match) => ({ file, target: join(dirname(file), match[1]) }))
    .filter(({ target }) => !target.startsWith('..')),
)

it('imports point down', () => {
  expect(imports.filter(({ file, target }) => floorOf(target) < floorOf(file))).toEqual([])
})

it('above the networks, only the code that wires an agent knows of LEZ', () => {
  const ofLez = imports.filter(({ target }) => target.startsWith(join('networks', 'logos', 'wallet', sep)))
  expect([...new Set(ofLez.map(({ file }) => file.split(sep)[0]))].sort()).toEqual(['agent', 'networks'])
})

it('every source file that the page names exists', () => {
  const named = [...page.matchAll(/`((?:doors|agent|features|core|networks|base)\/[\w./-]+)`/g)].map(
    (match) => match[1],
  )
  expect(named.length).toBeGreaterThan(30)
  expect(named.filter((path) => !existsSync(packagePath(`src/${path}`)))).toEqual([])
})

it("the page's example adds a skill and a setting", async () => {
  const file = packagePath('build/architecture-example.ts')
  mkdirSync(dirname(file), { recursive: true })
  writeFileSync(file, page.match(/```ts\n(.*?)```/s)[1])
  const agent = await testNetwork().agent({ extend: (await import(file)).addGreeting })
  await agent.call('meta.configure', { key: 'greeting', value: 'Hi' })
  expect(await agent.call('greeting.say', { name: 'Ada' })).toEqual({ text: 'Hi, Ada!' })
})
