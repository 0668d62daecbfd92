#!/usr/bin/env node
// Stands in for the `logoscore` command, on top of the test host: -D, load-module and call.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    'config-dir': { type: 'string' },
    json: { type: 'boolean' },
    daemon: { type: 'boolean', short: 'D' },
    modules: { type: 'string', short: 'm', multiple: true },
  },
})
process.chdir(values['config-dir'])
const firstLine = async (input) => (await once(createInterface({ input }), 'line'))[0]

function start(...args) {
  const program = fileURLToPath(new URL('../../../../build/out/test_host', import.meta.url))
  const env = { ...process.env, LOGOS_INSTANCE_ID: String(process.pid) }
  return spawn(program, args, { env, stdio: ['pipe', 'pipe', 'inherit'] })
}

async function answer([command, name, method, ...args]) {
  if (command === 'call') {
    const client = start('client')
    client.stdin.write(`${JSON.stringify([0, name, method, args])}\n`)
    const [, , { ok, result, error }] = JSON.parse(await firstLine(client.stdout))
    client.stdin.end()
    return ok ? { status: 'ok', result } : { status: 'error', message: error }
  }
  const plugin = values.modules.map((folder) => join(folder, name, `${name}_plugin.so`)).find(existsSync)
  if (!plugin) return { status: 'error', message: `Failed to load module '${name}'.` }
  await firstLine(start('module', plugin, join(process.cwd(), 'data', name)).stdout)
  return { status: 'ok' }
}

if (values.daemon) {
  await firstLine(start('tokens').stdout)
  const server = createServer(async (socket) => {
    socket.end(`${JSON.stringify(await answer(JSON.parse(await firstLine(socket))))}\n`)
  })
  await once(server.listen('socket'), 'listening')
  process.on('SIGTERM', () => server.close(() => process.exit(0)))
  mkdirSync('daemon', { recursive: true })
  writeFileSync('daemon/state.json', JSON.stringify({ pid: process.pid }))
} else {
  const socket = connect('socket')
  socket.write(`${JSON.stringify(positionals)}\n`)
  const line = await firstLine(socket)
  console.log(line)
  process.exitCode = JSON.parse(line).status === 'ok' ? 0 : 3
}
