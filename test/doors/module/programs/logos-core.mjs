// Stands in for the `logoscore` and `logosctl` commands, on top of the test host. Each takes only its own spelling.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'

const COMMANDS = {
  logoscore: { 'load-module': 'load', 'unload-module': 'unload', 'list-modules': 'list', call: 'call' },
  logosctl: {
    'module load': 'load',
    'module unload': 'unload',
    'module ls': 'list',
    call: 'call',
    'daemon config set': 'configure',
    'daemon start': 'start',
  },
}

const firstLine = async (input) => (await once(createInterface({ input }), 'line'))[0]
const readJson = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : {})

function fail(message, status) {
  console.error(message)
  process.exit(status)
}

export async function standInFor(program) {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      version: { type: 'boolean' },
      'config-dir': { type: 'string' },
      json: { type: 'boolean' },
      daemon: { type: 'boolean', short: 'D' },
      modules: { type: 'string', short: 'm', multiple: true },
    },
  })
  if (values.version) return console.log(`${program} version dev`)
  if (program === 'logosctl' && values.modules) fail('The following arguments were not expected: -m', 109)
  const spelling = Object.keys(COMMANDS[program]).find((words) => `${positionals.join(' ')} `.startsWith(`${words} `))
  const command = values.daemon ? 'start' : COMMANDS[program][spelling]
  if (!command) fail(`The following arguments were not expected: ${positionals.join(' ')}`, 109)
  const args = positionals.slice(spelling?.split(' ').length)

  process.chdir(values['config-dir'])
  mkdirSync('daemon', { recursive: true })
  if (command === 'configure') {
    copyFileSync(args[0], 'daemon/config.yaml')
    return console.log('{"status":"ok"}')
  }
  if (command !== 'start') return ask(command, args)
  if (program === 'logoscore') return runDaemon({ folders: values.modules })
  const { modules_dirs = [], logging } = readJson('daemon/config.yaml')
  // Release 0.3.2 loads the storage module unasked.
  await runDaemon({
    folders: [...modules_dirs, 'modules'],
    keepsLog: logging?.enabled !== false,
    unasked: 'storage_module',
  })
}

async function ask(command, args) {
  const socket = connect('socket')
  socket.write(`${JSON.stringify([command, ...args])}\n`)
  const absent = command === 'list' ? '[]' : '{"status":"error","message":"No running daemon."}'
  const line = await firstLine(socket).catch(() => absent)
  console.log(line)
  process.exitCode = JSON.parse(line).status === 'error' ? 3 : 0
}

async function runDaemon({ folders, keepsLog, unasked }) {
  // The real ones do not ask whose the id is by now.
  const { pid } = readJson('daemon/state.json')
  if (pid && existsSync(`/proc/${pid}`)) fail('Error: a logosctl daemon is already running in this config dir.', 1)
  const loaded = new Map()
  if (keepsLog) mkdirSync('logs', { recursive: true })

  function log(line) {
    console.error(line)
    if (keepsLog) appendFileSync('logs/daemon.log', `${line}\n`)
  }

  function start(...args) {
    const testHost = fileURLToPath(new URL('../../../../build/out/test_host', import.meta.url))
    const child = spawn(testHost, args, { env: { ...process.env, LOGOS_INSTANCE_ID: String(process.pid) } })
    createInterface({ input: child.stderr }).on('line', (line) => log(`[info] ${line}`))
    return child
  }

  /** A module that dies stays dead. */
  async function host(name, ...args) {
    const child = start(...args)
    loaded.set(name, child)
    child.on('exit', (_, signal) => {
      loaded.delete(name)
      if (signal) log(`[critical] [logos] Module process crashed: ${name}`)
    })
    await firstLine(child.stdout)
  }

  const commands = {
    list: () =>
      [...loaded.keys()].map((name) => ({ name, status: 'loaded', version: name === 'lez_core' ? '0.4.0' : '' })),
    async load(name) {
      const plugin = folders.map((folder) => join(folder, name, `${name}_plugin.so`)).find(existsSync)
      if (!plugin) return { status: 'error', message: `Failed to load module '${name}'.` }
      if (!loaded.has(name)) await host(name, 'module', plugin, join(process.cwd(), 'data', name, '0123456789ab'))
      return { status: 'ok' }
    },
    async unload(name) {
      const child = loaded.get(name)
      if (child) await Promise.all([once(child, 'exit'), child.stdin.end()])
      return { status: 'ok' }
    },
    async call(name, method, ...args) {
      const client = start('client')
      client.stdin.write(`${JSON.stringify([0, name, method, args])}\n`)
      const [, , { ok, result, error }] = JSON.parse(await firstLine(client.stdout))
      client.stdin.end()
      return ok ? { status: 'ok', result } : { status: 'error', message: error }
    },
  }

  await host('capability_module', 'tokens')
  if (unasked) await commands.load(unasked)
  const server = createServer(async (socket) => {
    const [command, ...args] = JSON.parse(await firstLine(socket))
    socket.end(`${JSON.stringify(await commands[command](...args))}\n`)
  })
  rmSync('socket', { force: true })
  await once(server.listen('socket'), 'listening')
  process.on('SIGTERM', async () => {
    for (const name of [...loaded.keys()].reverse()) await commands.unload(name)
    rmSync('daemon/state.json')
    process.exit(0)
  })
  writeFileSync('daemon/state.json', JSON.stringify({ pid: process.pid }))
}
