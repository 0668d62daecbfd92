import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, vi } from 'vitest'
import { BASECAMP_BIN, startRealLoader } from './real-loader.ts'
import { startStandInLoader } from './stand-in-loader.ts'

const PATIENCE = { timeout: 40_000, interval: 50 }
const HEADLESS = {
  QT_QPA_PLATFORM: 'offscreen',
  QT_QUICK_BACKEND: 'software',
  QML_DISABLE_DISK_CACHE: '1',
  LC_ALL: 'C.UTF-8',
}

export const LOADERS = [
  { name: 'our stand-in loader', start: startStandInLoader, isHere: true },
  { name: "Basecamp's own loader (needs BASECAMP_BIN)", start: startRealLoader, isHere: Boolean(BASECAMP_BIN) },
]

/** Opens the app that is installed in `userDir`, headless, with one of the loaders. */
export async function openApp(start, userDir, env) {
  const loader = await start(userDir, { ...env, ...HEADLESS })

  async function answer() {
    const { value, error } = await loader.nextAnswer()
    if (error) throw new Error(error)
    return value
  }
  async function act(action, ...args) {
    await loader.send({ action, args })
    return answer()
  }
  /** What the app's own files made Qt warn of. */
  const warnings = () => loader.log().match(/^.*\/agent_owner\/\w+\.(qml|js):\d.*$/gm) ?? []
  const read = async () => (await act('read')).join('\n')
  const explained = (work) =>
    vi.waitFor(work, PATIENCE).catch(async (error) => {
      throw new Error(`${error.message}\nOn screen:\n${await read()}\n${warnings().join('\n')}`)
    })
  await answer()

  return {
    read,
    warnings,
    /** Only the stand-in has one that a test can call. */
    host: loader.host,
    /** Without the host's own. */
    loadedModules: async () => (await act('modules')).loaded.filter((name) => name !== 'capability_module').sort(),
    /** What a person does in Basecamp's list of modules. */
    load: (name) => act('load', name),
    click: (label) => explained(() => act('click', label)),
    usable: (label) => explained(() => act('usable', label)),
    /** From now on the app does not wait for an agent. */
    hurry: () => act('hurry'),
    type: (field, text) => explained(() => act('type', field, text)),
    press: (keys) => act('press', keys),
    choose: (dialog, path) => explained(() => act('choose', dialog, pathToFileURL(path).href)),
    shows: (text) => explained(async () => expect(await read()).toMatch(text)),
    hides: (text) => explained(async () => expect(await read()).not.toMatch(text)),
    /** Checks that all text on the screen is plain. With `SCREENSHOT_DIR`, saves it wide and narrow. */
    async look(name) {
      expect(await read()).not.toContain('NOT PLAIN')
      const dir = process.env.SCREENSHOT_DIR
      if (!dir) return
      // The change of size makes Qt draw all of the window again. The driver's own drawing leaves stale parts in it.
      await act('photograph', join(dir, `${name}-narrow.png`), 380, 680)
      await act('photograph', join(dir, `${name}.png`), 1000, 680)
    },
  }
}
