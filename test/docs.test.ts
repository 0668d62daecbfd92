import { execFileSync } from 'node:child_process'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, it } from 'vitest'
import { FLAGS } from '../src/agent/flags.ts'
import { packagePath } from '../src/base/package.ts'
import { ERROR_CODES } from '../src/base/values/errors.ts'
import { testNetwork } from './support/agents.ts'

const read = (path) => readFileSync(packagePath(path), 'utf8')
const pages = [
  'README.md',
  ...readdirSync(packagePath('docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
]
const cell = (text) => String(text).replaceAll('|', '\\|')

function typeOf(schema) {
  if (schema.enum) return schema.enum.map((value) => `\`${value}\``).join(', ')
  return [...new Set((schema.anyOf ?? [schema]).flatMap((option) => option.type ?? 'JSON'))].join(' or ')
}

function skillSection(skill, { name, description, effect, params, input_schema }) {
  const spellings = (param) => [
    param,
    ...Object.keys(skill.aliases ?? {}).filter((alias) => skill.aliases[alias] === param),
  ]
  const rows = params.map((param) => {
    const names = spellings(param.name)
      .map((spelling) => `\`${spelling}\``)
      .join(', ')
    return `| ${names} | ${typeOf(input_schema.properties[param.name])} | ${param.required ? 'yes' : ''} | ${cell(param.description)} |`
  })
  const table = rows.length > 0 ? ['', '| Parameter | Type | Required | Meaning |', '|---|---|---|---|', ...rows] : []
  return [`### ${name}`, '', `${description} Effect: \`${effect}\`.`, ...table].join('\n')
}

it('the skill reference matches the schemas (`npm run docs` writes it)', async () => {
  const { core } = await testNetwork().agent()
  const settings = core.settings.all().map(({ definition: { key, description, initial } }) => {
    const shown =
      key === 'name' || initial === null || initial?.size === 0
        ? ''
        : JSON.stringify(initial, (_, value) => (typeof value === 'bigint' ? Number(value) : value))
    return `| \`${key}\` | ${/^(|""|\[\]|\{\})$/.test(shown) ? '' : `\`${shown}\``} | ${cell(description)} |`
  })
  const page = `# Skills and settings

\`npm run docs\` generates this page from the schemas. \`agent skills NAME\` shows the same for a running agent.

An amount goes in as \`"1.5 LEZ"\` or as a whole number of base units, and comes out as a string of base units. A reply is
\`{"ok":true,"result":…}\` or \`{"ok":false,"error":…,"code":…}\`; [the command line's page](cli.md#errors) lists the codes. A skill's
effect decides [who may call it](security.md#who-may-do-what).

## Skills

${core.skills
  .all()
  .map((skill) => skillSection(skill, core.skills.describe(skill)))
  .join('\n\n')}

## Settings

Change one with \`agent configure KEY VALUE\`. A change that loosens a setting waits for the owner.

| Key | Default | Meaning |
|---|---|---|
${settings.sort().join('\n')}
`
  await expect(page).toMatchFileSnapshot(packagePath('docs/skills.md'))
})

it('every link between pages leads somewhere', () => {
  const anchorsOf = (path) =>
    [...read(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    )
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page
      return existsSync(packagePath(target)) && (!anchor || anchorsOf(target).includes(anchor))
        ? []
        : `${page}: ${link}`
    }),
  )
  expect(broken).toEqual([])
})

it("the command line's page has every flag of `up`, and every error code", () => {
  const missing = [...FLAGS.map(({ name }) => `--${name}`), ...ERROR_CODES].filter(
    (word) => !read('docs/cli.md').includes(`\`${word}`),
  )
  expect(missing).toEqual([])
})

it('the library example is as printed, and prints what it says', () => {
  const example = read('examples/two-agents.mjs')
  expect(read('docs/library.md')).toContain(example)
  const printed = execFileSync(process.execPath, [packagePath('examples/two-agents.mjs')], { encoding: 'utf8' })
  expect(printed).toBe(example.match(/\/\/ (.*\n)/)[1])
})

it("the tutorial's skills are as printed, and work", async () => {
  const folder = packagePath('examples/skills')
  for (const name of readdirSync(folder))
    expect(read('docs/writing-skills.md')).toContain(read(`examples/skills/${name}`))
  const network = testNetwork()
  const seller = await network.agent({
    settings: {
      skills_dir: folder,
      offers: 'text.count=2',
      skill_grants: { 'note.keep': ['storage.upload'] },
      trusted_commands: 'text.sort',
    },
  })
  const buyer = await network.agent({ fund: '10', settings: { per_tx_limit: 5 } })
  const task = { agent_address: seller.address, skill: 'text.count', params: { text: 'one two three' } }
  expect(await buyer.call('agent.task', task)).toMatchObject({ result: { words: 3 }, paid: '2' })

  const chunks = []
  const options = { ask: async () => '3', onChunk: (chunk) => chunks.push(chunk) }
  expect([await seller.call('demo.countdown', {}, options), chunks]).toEqual(['lift-off', [3, 2, 1]])
  expect(await seller.call('storage.download', await seller.call('note.keep', { note: 'milk' }))).toMatchObject({
    data: 'milk',
  })
  expect(await seller.call('text.sort', { text: 'b\na\n' })).toEqual({ output: 'a\nb\n' })
})
