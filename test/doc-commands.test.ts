import { execFile } from 'node:child_process'
import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, it, onTestFinished } from 'vitest'
import { packagePath } from '../src/base/package.ts'
import { createProgram } from '../src/doors/cli/commands/program.ts'
import { commandsOf, PAGES, type PageCommand, readPage, SHELL_PRELUDE } from './support/manual.ts'
import { testMachine } from './support/processes.ts'

const TUTORIAL = 'docs/tutorial.md'
/** test/recipes.test.ts runs this section, with files of its own. */
const RECIPE = 'Sell a skill that works on files'

const runnableIn = (page: string) => commandsOf(page).filter(({ isMarked, section }) => !isMarked && section !== RECIPE)
const lastMatch = (pattern: RegExp) => (said: string) => [...said.matchAll(pattern)].at(-1)?.[1]

/** What a reader copies from earlier output. */
const PLACEHOLDERS = {
  CODE: lastMatch(/agent owner pair (\S+)/g),
  ID: lastMatch(/(ap-[0-9a-f]+)/g),
  TASK: lastMatch(/task_id +(\w+)/g),
  SHOP: lastMatch(/Shop is running.*\s+address +(\w+)/g),
  KEEPER: lastMatch(/home \S+keeper`.\s+address +(\w+)/g),
}

/** In shown output, `…` stands for any text, and columns may have any width. */
function patternOf(output: string) {
  const literal = (text: string) => text.replace(/[.*+?^${}()|[\]\\]/g, '\\$&').replace(/\s+/g, '\\s+')
  return new RegExp(
    `^\\s*${output
      .trim()
      .split(/\s*…\s*/)
      .map(literal)
      .join('.*')}\\s*$`,
    's',
  )
}

/** Types commands on a machine of its own, as a reader would. */
function newReader() {
  const machine = testMachine()
  const shell = (text: string) => {
    const running = promisify(execFile)('bash', ['-c', `${SHELL_PRELUDE}exec 2>&1\n${text}`], {
      cwd: machine.dir,
      env: machine.env,
    })
    running.child.stdin.end()
    return running
  }
  onTestFinished(async () => void (await shell('agent down --all')))
  let said = ''

  async function follow(commands: PageCommand[]) {
    for (const { page, text, output } of commands) {
      const typed = text.replace(/\b[A-Z]+\b/g, (word) => PLACEHOLDERS[word]?.(said) ?? word)
      const { stdout } = await shell(typed).catch((error) => {
        throw new Error(`${page}: ${text}\n${error.stdout}`)
      })
      said += stdout
      // A held call exits with 0, though the reader has not got what the page promises.
      if (output === undefined) expect(stdout, `${page}: ${text}`).not.toMatch(/needs_owner_approval|Held for/)
      else expect(stdout, `${page}: ${text}`).toMatch(patternOf(output))
    }
  }
  return { machine, follow }
}

it("the README's exchange goes as it is shown", () => newReader().follow(runnableIn('README.md')))

it('every command of the tutorial and the other pages runs, unless it says what it needs', {
  timeout: 600_000,
}, async () => {
  const { machine, follow } = newReader()
  const tutorial = runnableIn(TUTORIAL)
  await follow(tutorial.filter(({ section }) => section !== 'Stop'))

  // The reader saves these files by hand, and is slower than the agent is to notice them.
  for (const [home, file] of Object.entries({ shop: 'count-words.mjs', '.logos-agent/agent': 'keep-note.mjs' })) {
    cpSync(packagePath(`examples/skills/${file}`), join(machine.dir, home, 'skills', file))
    await machine.home(home).call('meta.reload')
  }
  // An open console serves the other owner commands, which then need not each open the owner's home.
  const { child } = machine.start(['owner', 'chat'])
  child.stdin.write('/balance\n')
  await new Promise((resolve) => child.stdout.on('data', (text) => /available/.test(text) && resolve(undefined)))
  for (const page of PAGES.filter((page) => page !== TUTORIAL && page !== 'README.md')) await follow(runnableIn(page))

  await follow(tutorial.filter(({ section }) => section === 'Stop'))
})

it('no page has commands in a kind of block that is not run', () => {
  const kinds = PAGES.flatMap((page) =>
    [...readPage(page).matchAll(/^```(\w*)\n(.*?)^```/gms)]
      .filter(([, kind, text]) => !/^(sh|console|js|ts|json)$/.test(kind) && (kind || /^(agent|npm|\$) /m.test(text)))
      .map(([, kind]) => `${page}: ${kind}`),
  )
  // test/features/vault/folders.test.ts runs this one script.
  expect(kinds).toEqual(['docs/guides/files.md: bash'])
})

it('every command and flag that a page names exists, also in prose and where it is not run', () => {
  const program = createProgram()
  const { scripts } = JSON.parse(readPage('package.json'))

  function exists(line: string) {
    const [tool, ...words] = line.replace(/'.*?'|".*?"| #.*/gs, '').split(/\s+/)
    if (tool === 'npm') return words[0] !== 'run' || words[1] in scripts
    const path = [program]
    for (const word of words) {
      const { commands } = path.at(-1)
      if (commands.length === 0 || !/^[a-z][a-z-]*$/.test(word)) break
      const next = commands.find((command) => [command.name(), ...command.aliases()].includes(word))
      if (!next) return false
      path.push(next)
    }
    const flags = ['--help', ...path.flatMap(({ options }) => options.flatMap(({ long, short }) => [long, short]))]
    return words.every((word) => !word.startsWith('--') || flags.includes(word))
  }

  const named = [...PAGES, 'CHANGELOG.md'].flatMap((page) =>
    [
      ...[...readPage(page).matchAll(/`((?:agent|npm) [^`]+)`/g)].map(([, text]) => text),
      ...commandsOf(page).flatMap(({ text }) => text.match(/^(agent|npm) [^|]*/)?.[0] ?? []),
    ].map((line) => ({ page, line })),
  )
  expect(named.length).toBeGreaterThan(200)
  expect(named.filter(({ line }) => !exists(line))).toEqual([])
})
