import { execFile } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { packagePath } from '../src/base/package.ts'
import { SHELL_PRELUDE } from './support/manual.ts'
import { testMachine } from './support/processes.ts'

/** npm installs our own copy of the package, so that no registry is asked. */
const PRELUDE = `${SHELL_PRELUDE}
npm() { command npm "\${@/#csv-parse/${packagePath('node_modules/csv-parse')}}" --offline --install-links --ignore-scripts --no-audit; }
`

test('the recipe that sells a skill with files works as the page has it', async () => {
  const page = readFileSync(packagePath('docs/guides/recipes.md'), 'utf8')
  const section = page.split(/^## /m).find((text) => text.startsWith('Sell a skill that works on files'))
  const [sell, hire, account] = [...section.matchAll(/```sh\n(.*?)```/gs)].map(([, commands]) => commands)
  const { dir, env, home } = testMachine()
  const shell = async (commands) =>
    (await promisify(execFile)('bash', ['-c', PRELUDE + commands], { cwd: dir, env })).stdout
  const read = (path) => readFileSync(join(dir, path), 'utf8')
  onTestFinished(() => shell('agent down --all').then(() => {}))
  const [header, note] = ['id,note\n', 'n'.repeat(1015)]
  const rows = Array.from({ length: 20 * 1024 }, (_, id) => `${String(id).padStart(7, '0')},${note}\n`)
  writeFileSync(join(dir, 'sample.csv'), '\ufeffid,note\r\n1,"a, b"\r\n')
  writeFileSync(join(dir, 'orders.csv'), header + rows.join('').slice(0, -header.length))

  await shell(sell)
  expect(read('trial/rows.jsonl')).toBe('{"id":"1","note":"a, b"}\n')
  const { address } = await home('converter').json('status')
  expect(await shell(hire.replace('SELLER', address))).toMatch(
    /paid:? +0.2 LEZ.*verified.*Saved .*results\/rows.jsonl/s,
  )
  const lines = read('results/rows.jsonl').trimEnd().split('\n')
  expect([lines.length, JSON.parse(lines[12_345])]).toEqual([rows.length, { id: '0012345', note }])
  await shell(account)
  expect(read('income.csv')).toMatch(/^csv\.to-json,.*0\.2/m)
})
