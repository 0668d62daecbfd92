#!/usr/bin/env node
// The `agent` command. Scripts run `agent call` in loops, and building the whole command tree would take as long as
// Node's own start. So a plain `call` is served from this one small file, and all else by `cli.entry.ts`.
import { pathToFileURL } from 'node:url'
import { parseArgs } from 'node:util'
import { entryPath } from '../../base/package.ts'
import { Invocation, runCall } from './invocation.ts'

// `agent … | head` closes the pipe early, which is no failure of ours.
process.stdout.on('error', () => process.exit())

const { values, positionals } = parseArgs({ options: { home: { type: 'string' } }, strict: false })
const { home, json, ...otherFlags } = values
const [command, skill, params, ...surplus] = positionals
const isPlain = home !== true && typeof json !== 'string' && Object.keys(otherFlags).length + surplus.length === 0

if (command === 'call' && skill !== undefined && isPlain) {
  const invocation = new Invocation({ optsWithGlobals: () => ({ home: home || undefined, json }) })
  await runCall(invocation, skill, params).catch((error: unknown) => invocation.output.failure(error))
} else {
  await import(pathToFileURL(entryPath('cli')).href)
}
