import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { pathToFileURL } from 'node:url'
import { onTestFinished } from 'vitest'
import { variantOf } from '../../lgx/package.ts'
import { tempDir } from '../support/core.ts'
import { startModuleHost } from '../support/module-host.ts'

const DEBIAN_RUNNER = '/usr/lib/qt6/bin/qmltestrunner'

/** Hands each item to one taker, whichever comes first. */
function queue() {
  const items = []
  const takers = []
  return {
    put: (item) => (takers.length > 0 ? takers.shift()(item) : items.push(item)),
    take: () => new Promise((resolve) => (items.length > 0 ? resolve(items.shift()) : takers.push(resolve))),
  }
}

/**
 * Basecamp 0.2.2's rules: only installed manifests count, all that they name at any depth must be installed for this
 * platform, and nothing else is loaded, not even when the app calls it.
 */
async function loadDependencies(userDir, app, env) {
  const manifestPath = (name) => join(userDir, 'modules', name, 'manifest.json')
  const manifestOf = (name) => JSON.parse(readFileSync(manifestPath(name), 'utf8'))
  const needed = new Set(app.dependencies)
  for (const name of needed) {
    if (existsSync(manifestPath(name))) for (const next of manifestOf(name).dependencies ?? []) needed.add(next)
  }
  const missing = [...needed].filter((name) => !existsSync(manifestPath(name)))
  if (missing.length > 0) throw new Error(`Missing dependencies: ${missing.join(', ')}`)

  const host = await startModuleHost({ modulesDir: join(userDir, 'modules'), env })
  const loaded = new Set()
  async function load(name) {
    const { main } = manifestOf(name)
    if (typeof main !== 'string' && !main[variantOf()]) throw new Error(`${name} is for another platform.`)
    await host.load(name)
    loaded.add(name)
  }
  for (const name of app.dependencies) await load(name)
  return { host, loaded, load }
}

/** Opens the installed app in Qt's test runner, over our own module host. It has no sandbox. */
export async function startStandInLoader(userDir, env) {
  const folder = join(userDir, 'plugins/agent_owner')
  const manifest = JSON.parse(readFileSync(join(folder, 'manifest.json'), 'utf8'))
  const { host, loaded, load } = await loadDependencies(userDir, manifest, env)

  const [commands, answers, events] = [queue(), queue(), queue()]
  host.onEvent(events.put)
  let calls = 0
  let isHurried = false
  const hurried = ([method, args]) => [
    method,
    isHurried ? args.replace('"params":{"agent"', '"params":{"timeout_ms":1,"agent"') : args,
  ]
  const routes = {
    // Older hosts also fail the calls that come before the module is up.
    '/call': async ({ module, method, args }) =>
      ++calls === 1 || !loaded.has(module)
        ? { error: 'Module not connected', module }
        : host
            .call(module, method, hurried(args))
            .catch((error) => ({ error: 'Invalid response', message: error.message })),
    '/events': async () => [await events.take()],
    '/next': (answer) => {
      answers.put(answer)
      return commands.take()
    },
  }
  const server = createServer(async (request, response) => {
    response.end(JSON.stringify(await routes[request.url](await json(request))))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')

  const entry = join(tempDir(), 'tst_app.qml')
  const url = `http://127.0.0.1:${server.address().port}`
  const view = pathToFileURL(join(folder, manifest.view))
  writeFileSync(entry, `import "${pathToFileURL(import.meta.dirname)}"\nDriver { server: "${url}"; view: "${view}" }\n`)
  const runner = spawn(existsSync(DEBIAN_RUNNER) ? DEBIAN_RUNNER : 'qmltestrunner', ['-input', entry], { env })
  let log = ''
  for (const stream of [runner.stdout, runner.stderr]) stream.on('data', (data) => (log += data))
  const ended = once(runner, 'close').then(() => ({ error: `The QML runner ended:\n${log}` }))
  onTestFinished(async () => {
    runner.kill('SIGKILL')
    await ended
    server.close().closeAllConnections()
  })

  const hostActions = {
    modules: () => ({ loaded: [...loaded] }),
    load,
    hurry: () => {
      isHurried = true
    },
  }
  return {
    host,
    log: () => log,
    nextAnswer: () => Promise.race([answers.take(), ended]),
    async send({ action, args }) {
      if (action in hostActions) answers.put({ value: await hostActions[action](...args) })
      else commands.put({ action, args })
    },
  }
}
