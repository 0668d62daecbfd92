import { AgentError } from '../../base/values/errors.ts'
import { SKILL_NAME } from './skill-files.ts'

/** The files of a new skill that works as it is, and which of them is the skill. */
export function templateOf(name: string, kind: 'script' | 'command'): { main: string; files: Record<string, string> } {
  if (!SKILL_NAME.test(name) || name === 'node_modules') {
    const rule = 'Use up to 64 letters, digits, dots, dashes and underscores, and start with a letter.'
    throw new AgentError('invalid_argument', `"${name.slice(0, 80)}" cannot name a skill. ${rule}`)
  }
  if (kind === 'command') return { main: 'skill.json', files: { 'skill.json': asJson(commandOf(name)) } }
  // With a package.json of its own, `npm install` stays in the skill's folder.
  const files = { 'package.json': asJson({ private: true, type: 'module' }), 'skill.mjs': scriptOf(name) }
  return { main: 'skill.mjs', files }
}

function asJson(value: object): string {
  return `${JSON.stringify(value, null, 2)}\n`
}

function commandOf(name: string): object {
  return {
    name,
    description: 'Turns a text into capitals.',
    input: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
    command: ['tr', 'a-z', 'A-Z'],
    stdin: 'text',
  }
}

function scriptOf(name: string): string {
  return `export default {
  name: '${name}',
  description: 'Turns a text into capitals.',
  input: {
    type: 'object',
    properties: { text: { type: 'string', description: 'The text to change.' } },
    required: ['text'],
  },
  async run({ text }, context) {
    if (text.trim() === '') throw context.badInput('The text is empty.')
    console.log(\`Changing \${text.length} characters.\`)
    return { text: text.toUpperCase() }
  },
}
`
}
