import { execFileSync } from 'node:child_process'
import { existsSync, readdirSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, it } from 'vitest'
import { packagePath } from '../src/base/package.ts'
import { ERROR_CODES, type ErrorCode } from '../src/base/values/errors.ts'
import { createProgram } from '../src/doors/cli/commands/program.ts'
import { testNetwork } from './support/agents.ts'
import { PAGES, readPage as read } from './support/manual.ts'
import { coreWithEverySkill } from './support/whole-agent.ts'

const code = (text) => `\`${text}\``
const cell = (text) => String(text).replaceAll('|', '\\|')
/** Outside code, Markdown would take `<id>` for a tag and hide it. */
const prose = (text) => text.replace(/`[^`]*`|</g, (found) => (found === '<' ? '\\<' : found))
const sentence = (text) => `${prose(text[0].toUpperCase() + text.slice(1))}.`

function skillSection(skill, { name, description, effect, params, input_schema }) {
  const lines = params.map((param) => {
    const aliases = Object.keys(skill.aliases ?? {}).filter((alias) => skill.aliases[alias] === param.name)
    const choices = input_schema.properties[param.name].enum?.map(code).join(', ')
    const names = [param.required ? `**${code(param.name)}**` : code(param.name), ...aliases.map(code)].join(', ')
    return `- ${names}: ${prose(param.description)}${choices ? ` One of ${choices}.` : ''}`
  })
  return [`### ${name}`, `${prose(description)} Effect: ${code(effect)}.`, lines.join('\n')]
    .filter(Boolean)
    .join('\n\n')
}

function settingRow({ definition: { key, description, initial } }) {
  const isEmpty = key === 'name' || initial === null || initial?.size === 0
  const shown = isEmpty
    ? ''
    : JSON.stringify(initial, (_, value) => (typeof value === 'bigint' ? Number(value) : value))
  return `| ${code(key)} | ${/^(|""|\[\]|\{\})$/.test(shown) ? '' : code(shown)} | ${cell(prose(description))} |`
}

it('the reference of skills and settings matches the schemas (`npm run docs` writes it)', async () => {
  const { skills, settings } = await coreWithEverySkill()
  await expect(`# Skills

\`npm run docs\` generates this page from the code. Run a skill with \`agent call NAME JSON\`; \`agent skills NAME\` also shows its parameters' types.
Required parameters are in bold, and further names in a line are other spellings. A skill's effect decides [who may call it](../security.md#who-may-do-what).

The \`evm.*\` skills exist only with [an EVM node](../guides/evm.md), and the \`token.*\` skills once [a token](../guides/programs.md#hold-tokens) is listed.

${skills
  .all()
  .map((skill) => skillSection(skill, skills.describe(skill)))
  .join('\n\n')}
`).toMatchFileSnapshot(packagePath('docs/reference/skills.md'))

  await expect(`# Settings

\`npm run docs\` generates this page from the code. \`agent configure\` lists the present values, and the owner's guide says
[how to change one](../guides/owner.md#change-a-setting). \`usdc_prices\` and the \`evm_\` settings exist only with an EVM node. Each listed token has
a setting like \`acorn_prices\`.

| Key | Default | Meaning |
|---|---|---|
${settings.all().map(settingRow).sort().join('\n')}
`).toMatchFileSnapshot(packagePath('docs/reference/settings.md'))
})

const ERRORS: [ErrorCode[], string][] = [
  [['invalid_argument', 'unknown_skill', 'not_found'], 'The request is wrong, and nothing was done'],
  [['forbidden'], 'This caller may not do that'],
  [['locked'], 'A passphrase is needed'],
  [['conflict'], 'It clashes with what exists, such as a key that was used for other terms'],
  [['limit_exceeded'], 'It passes [a limit](limits.md)'],
  [['insufficient_funds', 'payment_failed'], 'The payment was not made'],
  [['denied', 'expired', 'canceled'], 'The owner refused; nobody decided in time; the caller gave up'],
  [['paused'], 'The agent is paused'],
  [['interrupted', 'timeout'], 'The outcome is unknown. Repeat a payment only with the same key'],
  [['unavailable'], 'A module, a node or another agent does not answer'],
  [['not_running'], 'No agent runs in this home'],
  [['unsupported'], 'This release, network or caller cannot do it'],
  [['damaged'], 'Stored data failed a check, and was left as it is'],
  [['skill_failed'], 'A skill of your own, or a hired agent, failed'],
  [['internal'], 'The agent has a fault, and its log says more'],
]

const optionLines = (command) =>
  command.options
    .filter(({ hidden }) => !hidden)
    .map(({ flags, description }) => `- ${code(flags)}: ${sentence(description.replace(/ \[AGENT_\w+\]$/, ''))}`)

/** A flag that several commands share is explained at the first of them. */
function commandSections(parent, path, explained = new Set()) {
  return parent
    .createHelp()
    .visibleCommands(parent)
    .filter((command) => command.name() !== 'help')
    .flatMap((command) => {
      const name = `${path} ${command.name()}`
      const operands = command.registeredArguments.map((operand) => {
        const word = `${operand.name().toUpperCase()}${operand.variadic ? '…' : ''}`
        return operand.required ? word : `[${word}]`
      })
      const lines = optionLines(command)
      const known = lines.filter((line) => explained.has(line)).map((line) => code(line.match(/--[\w-]+/)[0]))
      const fresh = lines.filter((line) => !explained.has(line))
      for (const line of fresh) explained.add(line)
      const about =
        sentence(command.description()) + (known.length > 0 ? ` It takes ${known.join(', ')} as above.` : '')
      return [
        [`**${code([name, ...operands].join(' '))}**: ${about}`, fresh.join('\n')].filter(Boolean).join('\n\n'),
        ...commandSections(command, name, explained),
      ]
    })
}

it('the reference of commands matches the command line (`npm run docs` writes it)', async () => {
  expect(ERRORS.flatMap(([codes]) => codes).sort()).toEqual([...ERROR_CODES].sort())
  const [up, ...others] = commandSections(createProgram(), 'agent')
  await expect(`# Commands

\`npm run docs\` generates this page from the code. Each command's \`--help\` has examples.

Every command takes \`--home DIR\`, or the variable \`AGENT_HOME\`. With \`--json\` it prints one JSON value, or one a line if it follows a stream,
and all else goes to standard error. Where a command takes JSON, \`@FILE\` reads it from a file and \`@-\` from a pipe. Such text must be UTF-8.

## Flags of agent up

The home remembers every flag but the passphrase, and an empty value makes it forget a way to connect. Each flag also has a variable:
\`--per-tx-limit\` is \`AGENT_PER_TX_LIMIT\`. A setting's variable applies only when it is new or has changed, so a restart never undoes the owner's
changes. \`AGENT_LOG_LEVEL\` is \`debug\`, \`info\`, \`warn\` or \`error\`.

Other Logos agents' spellings work too: \`deploy\`, \`--spending-limit\`, \`--period-limit\` and \`--state-file\`. Where those agents read a limit of 0
as no limit, this one holds every payment.

${up}

## Other commands

${others.join('\n\n')}

## Errors

A reply is \`{"ok":true,"result":…}\` or \`{"ok":false,"error":"…","code":"…"}\`, and after a failure a command exits with a status other than 0. The
text of an error may change, but its code is stable.

| Code | Meaning |
|---|---|
${ERRORS.map(([codes, meaning]) => `| ${codes.map(code).join(', ')} | ${meaning} |`).join('\n')}
`).toMatchFileSnapshot(packagePath('docs/reference/commands.md'))
})

it('every link between pages leads somewhere', () => {
  const anchorsOf = (path) =>
    [...read(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    )
  const broken = [...PAGES, 'CHANGELOG.md'].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page
      return existsSync(packagePath(target)) && (!anchor || anchorsOf(target).includes(anchor))
        ? []
        : `${page}: ${link}`
    }),
  )
  expect(broken).toEqual([])
})

it('every page that the code names exists', () => {
  const found = execFileSync(
    'grep',
    ['-rhoE', 'docs/[a-z0-9/-]+\\.md', 'src', 'test', 'scripts', 'qml', 'native', 'module'],
    {
      cwd: packagePath('.'),
      encoding: 'utf8',
    },
  )
  expect(found.match(/.+/g).filter((page) => !PAGES.includes(page))).toEqual([])
})

it('the library example is as printed, and prints what it says', () => {
  const example = read('examples/two-agents.mjs')
  expect(read('docs/guides/library.md')).toContain(example)
  const printed = execFileSync(process.execPath, [packagePath('examples/two-agents.mjs')], { encoding: 'utf8' })
  expect(printed).toBe(example.match(/\/\/ (.*\n)/)[1])
})

it("the guide's skills are as printed, and work", async () => {
  const folder = packagePath('examples/skills')
  for (const name of readdirSync(folder))
    expect(read('docs/guides/selling.md')).toContain(read(`examples/skills/${name}`))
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
