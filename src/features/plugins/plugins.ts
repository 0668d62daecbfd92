import { type FSWatcher, watch } from 'node:fs'
import { mkdir, readdir, realpath, stat } from 'node:fs/promises'
import { join } from 'node:path'
import type * as z from 'zod'
import type { Cancel } from '../../base/async/clock.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import { folderSchema } from '../../core/gate/core-settings.ts'
import { noParams } from '../../core/gate/meta.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import type { PluginDefinition } from './define.ts'
import { createPluginHost } from './host.ts'
import { inlinePlugin } from './inline-plugin.ts'
import type { Plugin, PluginHost } from './plugin.ts'
import { Slots } from './slots.ts'

type Entry = { version: string } & ({ name: string; unload: Cancel } | { error: string })

const SKILL_FILE = /^(?!\.|package(-lock)?\.json$|[jt]sconfig\.json$).*\.(mjs|js|json)$/i
/** Editors save a file in several steps. */
const SETTLE_MS = 100

// A listener takes the place of Node's own, which would open a debugger into this process for whoever sends the signal.
const ignoreDebugSignal = (): void => {}

/** Loads the skills folder, and keeps up with changes to it. */
export function addPlugins(core: Core, bus: ModuleBus, inline: readonly PluginDefinition[] = []): void {
  const { background } = core
  const host = createPluginHost(core, bus)
  const folderSetting = core.settings.define({
    key: 'skills_dir',
    description: 'The folder of third-party skills. By default, `skills` in the home.',
    schema: folderSchema,
    initial: null,
  })
  const folder = (): string => folderSetting.get() ?? join(core.home, 'skills')
  const entries = new Map<string, Entry>()
  let watcher: FSWatcher | undefined
  let loading = Promise.resolve()
  let cancelPending: Cancel | undefined

  const unload = (file: string): void => {
    const entry = entries.get(file)
    entries.delete(file)
    if (entry && 'unload' in entry) entry.unload()
  }

  const load = async (file: string, force: boolean): Promise<void> => {
    let version = ''
    try {
      const { mtimeMs, size } = await stat(file)
      version = `${mtimeMs}/${size}`
      if (!force && entries.get(file)?.version === version) return
      const loader = file.toLowerCase().endsWith('.json')
        ? (await import('./wrapper-plugin.ts')).loadWrapper
        : (await import('./script-plugin.ts')).loadScript
      if (!process.listeners('SIGUSR1').includes(ignoreDebugSignal)) process.on('SIGUSR1', ignoreDebugSignal)
      const plugin = await loader(host, file)
      entries.set(file, { version, name: plugin.name, unload: await register(host, plugin, () => unload(file)) })
    } catch (error) {
      unload(file)
      entries.set(file, { version, error: messageOf(error) })
      core.log.warn({ file, error: messageOf(error) }, 'skill not loaded')
    }
  }

  const scan = async (force: boolean): Promise<void> => {
    await mkdir(folder(), { recursive: true, mode: 0o700 })
    const real = await realpath(folder())
    watcher?.close()
    if (background.signal.aborted) return
    watcher = watch(real, { persistent: false }, reloadSoon).on('error', () => {})
    const files = (await readdir(real)).filter((name) => SKILL_FILE.test(name)).map((name) => join(real, name))
    for (const file of entries.keys()) if (!files.includes(file)) unload(file)
    for (const file of files) await load(file, force)
  }

  const reload = (force: boolean): Promise<void> => {
    loading = loading.catch(() => {}).then(() => scan(force))
    return loading
  }
  const reloadSoon = (): void => {
    cancelPending?.()
    cancelPending = background.after('reload skills', SETTLE_MS, () => reload(false))
  }
  const failures = (): { file: string; error: string }[] =>
    [...entries].flatMap(([file, entry]) => ('error' in entry ? [{ file, error: entry.error }] : []))

  core.closedFolders.push(folder)
  background.onStart(async () => {
    for (const skill of inline) await register(host, inlinePlugin(host, skill))
    await background.run('load skills', () => reload(false))
    folderSetting.changed.on(reloadSoon)
  })
  background.onStop(async () => {
    await loading.catch(() => {})
    watcher?.close()
    for (const file of entries.keys()) unload(file)
  })
  core.checks.push((): Finding[] =>
    failures().map(({ file, error }) => ({
      check: 'skill',
      state: 'failed',
      detail: `${file} did not load: ${error}`,
      mend: 'Mend or remove the file. It loads again when it is saved.',
    })),
  )
  core.skills.add({
    name: 'meta.reload',
    description: 'Loads the skills folder again, and says which files failed. Saving a skill file does this too.',
    effect: 'write',
    input: noParams,
    async run() {
      await reload(true)
      return {
        loaded: [...entries.values()].flatMap((entry) => ('name' in entry ? entry.name : [])),
        failed: failures(),
      }
    },
  })
}

async function register(host: PluginHost, plugin: Plugin, unloadOld?: Cancel): Promise<Cancel> {
  const { name, description, input } = plugin
  const slots = new Slots(host.core.clock)
  try {
    const validator = (await import('./input-schema.ts')).patternlessValidatorOf(input) as z.ZodType<JsonObject>
    unloadOld?.()
    const remove = host.core.skills.add({
      name,
      description,
      // Nothing stops a skill from using the network.
      effect: 'send',
      input: validator,
      inputSchema: input,
      run: (params, context) =>
        slots
          .use(host.limits().seconds, context.signal, () => plugin.run(params, context))
          .catch((error: unknown) => {
            throw error instanceof AgentError ? new AgentError(error.code, `${name}: ${error.message}`) : error
          }),
    })
    return () => {
      remove()
      plugin.close?.()
    }
  } catch (error) {
    plugin.close?.()
    throw error
  }
}
