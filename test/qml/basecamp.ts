import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { pathToFileURL } from 'node:url'
import { expect, onTestFinished, vi } from 'vitest'
import { tempDir } from '../support/core.ts'

const DEBIAN_RUNNER = '/usr/lib/qt6/bin/qmltestrunner'
const PATIENCE = { timeout: 40_000, interval: 50 }

/** Hands each item to one taker, whichever comes first. */
function queue() {
  const items = []
  const takers = []
  return {
    put: (item) => (takers.length > 0 ? takers.shift()(item) : items.push(item)),
    take: () => new Promise((resolve) => (items.length > 0 ? resolve(items.shift()) : takers.push(resolve))),
  }
}

/** Opens the real QML, headless, behind a bridge to `host` that behaves as Basecamp's is documented to. */
export async function openApp(host) {
  const [commands, answers, events] = [queue(), queue(), queue()]
  host.onEvent(events.put)
  let calls = 0
  let isHurried = false
  const hurried = ([method, args]) => [
    method,
    isHurried ? args.replace('"params":{', '"params":{"timeout_ms":500,').replace(',}', '}') : args,
  ]
  const routes = {
    // Older hosts fail the calls that come before the module is up.
    '/call': async ({ module, method, args }) =>
      ++calls === 1
        ? { error: 'Module not reachable yet', module }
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
  writeFileSync(entry, `import "${pathToFileURL(import.meta.dirname)}"\nDriver { server: "${url}" }\n`)
  const env = {
    ...process.env,
    QT_QPA_PLATFORM: 'offscreen',
    QT_QUICK_BACKEND: 'software',
    QML_DISABLE_DISK_CACHE: '1',
  }
  const runner = spawn(existsSync(DEBIAN_RUNNER) ? DEBIAN_RUNNER : 'qmltestrunner', ['-input', entry], { env })
  let log = ''
  for (const stream of [runner.stdout, runner.stderr]) stream.on('data', (data) => (log += data))
  const ended = once(runner, 'close').then(() => ({ error: `The QML runner ended:\n${log}` }))
  onTestFinished(async () => {
    runner.kill('SIGKILL')
    await ended
    server.close().closeAllConnections()
  })

  async function answer() {
    const { value, error } = await Promise.race([answers.take(), ended])
    if (error) throw new Error(error)
    return value
  }
  const act = (action, ...args) => {
    commands.put({ action, args })
    return answer()
  }
  /** What the app's own files made Qt warn of. */
  const warnings = () => log.split('\n').filter((line) => /\/qml\/\w+\.(qml|js)/.test(line))
  const read = async () => (await act('read')).join('\n')
  const explained = (work) =>
    vi.waitFor(work, PATIENCE).catch(async (error) => {
      throw new Error(`${error.message}\nOn screen:\n${await read()}\n${warnings().join('\n')}`)
    })
  await answer()

  return {
    read,
    warnings,
    click: (label) => explained(() => act('click', label)),
    usable: (label) => explained(() => act('usable', label)),
    /** From now on the app waits only briefly for an agent. */
    hurry() {
      isHurried = true
    },
    type: (field, text) => explained(() => act('type', field, text)),
    press: (keys) => act('press', keys),
    choose: (dialog, path) => explained(() => act('choose', dialog, pathToFileURL(path).href)),
    shows: (text) => explained(async () => expect(await read()).toMatch(text)),
    /** Checks that all text on the screen is plain. With `SCREENSHOT_DIR`, saves it wide and narrow. */
    async look(name) {
      expect(await read()).not.toContain('NOT PLAIN')
      const dir = process.env.SCREENSHOT_DIR
      if (!dir) return
      await act('photograph', join(dir, `${name}.png`), 1000, 680)
      await act('photograph', join(dir, `${name}-narrow.png`), 380, 680)
    },
  }
}
