import { join } from 'node:path'
import { expect, it } from 'vitest'
import { digestOfSkill } from '../../../src/features/plugins/skill-digest.ts'
import { tempDir } from '../../support/core.ts'
import { writeFiles } from '../../support/skills.ts'

const FILES = {
  'loose.mjs': "import { a } from './lib/a.mjs'",
  'lib/a.mjs': "import 'twice'; import './a.mjs'; const b = await import('../b.cjs')",
  'b.cjs': "require('./lib/c')",
  'lib/c.js': '',
  'package-lock.json': '{}',
  'plain.mjs': "import 'node:fs'",
  'run.json': { command: ['sh', '-c', 'python3 tool.py out.txt'] },
  'tool.py': '',
  'out.txt': '',
  'own/skill.json': { command: ['python3', 'main.py'] },
  'own/main.py': '',
  'own/parts/helper.py': '',
  'own/state.json': '{}',
}

it.each([
  ['loose.mjs', ['loose.mjs', 'lib/a.mjs', 'b.cjs', 'lib/c.js', 'package-lock.json']],
  ['plain.mjs', ['plain.mjs']],
  ['run.json', ['run.json', 'tool.py']],
  ['own/skill.json', ['own/skill.json', 'own/main.py', 'own/parts/helper.py']],
])('the digest of %s covers the code that it runs, and nothing else', async (label, code) => {
  const folder = writeFiles(tempDir(), FILES)
  const digest = () => digestOfSkill({ path: join(folder, label), hasOwnFolder: label.includes('/') })
  const before = await digest()
  const covered = []
  for (const [name, content] of Object.entries(FILES)) {
    writeFiles(folder, { [name]: 'changed' })
    if ((await digest()) !== before) covered.push(name)
    writeFiles(folder, { [name]: content })
  }
  expect(covered).toEqual(code)
})

it('the digest covers the packages that a skill finds above its folder, but not the agent or unused ones', async () => {
  const files = {
    'package-lock.json': '{}',
    'node_modules/@far/used/package.json': '{}',
    'node_modules/near/package.json': '{}',
    'node_modules/unused/package.json': '{}',
    'node_modules/logos-agent/package.json': '{}',
    'skills/pnpm-lock.yaml': '',
    'skills/node_modules/near/package.json': '{}',
    'skills/own/skill.mjs': "import '@far/used/part.js'; import 'near'; import 'logos-agent'",
  }
  const [folder, moved] = [writeFiles(tempDir(), files), writeFiles(tempDir(), files)]
  const digest = (root) => digestOfSkill({ path: join(root, 'skills/own/skill.mjs'), hasOwnFolder: true })
  const before = await digest(moved)
  const covered = []
  for (const [name, content] of Object.entries(files)) {
    writeFiles(folder, { [name]: 'changed' })
    if ((await digest(folder)) !== before) covered.push(name)
    writeFiles(folder, { [name]: content })
  }
  expect(covered).toEqual([
    'package-lock.json',
    'node_modules/@far/used/package.json',
    'skills/pnpm-lock.yaml',
    'skills/node_modules/near/package.json',
    'skills/own/skill.mjs',
  ])
})
