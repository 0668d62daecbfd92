import { type FSWatcher, watch } from 'node:fs'
import { mkdir, readdir, realpath, stat } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { type Cancel, SECOND_MS, withTimeout } from '../../base/async/clock.ts'
import { ConcurrencyLimit, Lock } from '../../base/async/concurrency.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import { folderSchema } from '../../core/gate/core-settings.ts'
import { noParams } from '../../core/gate/meta.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import type { PluginDefinition } from './define.ts'
import { createPluginEnvironment } from './environment.ts'
import { inlinePlugin } from './inline-plugin.ts'
import type { Plugin, PluginEnvironment } from './plugin.ts'

/** What came of loading one file. `version` changes whenever the file does. */
type LoadResult = { version: string } & ({ name: string; unload: Cancel } | { error: string })

const SKILL_FILE = /^(?!\.|package(-lock)?\.json$|[jt]sconfig\.json$).*\.(mjs|js|json)$/i
/** Editors save a file in several steps. */
const SETTLE_MS = 100
/** How many calls of one skill run at once. More wait their turn. */
const CONCURRENT_CALLS = 16

// A listener takes the place of Node's own, which would open a debugger into this process for whoever sends the signal.
const ignoreDebugSignal = (): void => {}

/** Loads the skills folder, and keeps up with changes to it. */
export function addPlugins(core: Core, bus: ModuleBus, inline: readonly PluginDefinition[] = []): void {
  const { background } = core
  const environment = createPluginEnvironment(core, bus)
  const folderSetting = core.settings.define({
    key: 'skills_dir',
    description: 'The folder of third-party skills. By default, `skills` in the home.',
    schema: folderSchema,
    initial: null,
  })
  const folder = (): string => folderSetting.get() ?? join(core.home, 'skills')
  const results = new Map<string, LoadResult>()
  let watcher: FSWatcher | undefined
  const scanning = new Lock()

  const unload = (file: string): void => {
    const result = results.get(file)
    results.delete(file)
    if (result && 'unload' in result) result.unload()
  }

  const load = async (file: string, force: boolean): Promise<void> => {
    let version = ''
    try {
      const { mtimeMs, size } = await stat(file)
      version = `${mtimeMs}/${size}`
      if (!force && results.get(file)?.version === version) return
      const loader = file.toLowerCase().endsWith('.json')
        ? (await import('./wrapper-plugin.ts')).loadWrapper
        : (await import('./script-plugin.ts')).loadScript
      if (!process.listeners('SIGUSR1').includes(ignoreDebugSignal)) process.on('SIGUSR1', ignoreDebugSignal)
      const plugin = await loader(environment, file)
      results.set(file, { version, name: plugin.name, unload: await register(environment, plugin, () => unload(file)) })
    } catch (error) {
      unload(file)
      results.set(file, { version, error: messageOf(error) })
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
    for (const file of results.keys()) if (!files.includes(file)) unload(file)
    for (const file of files) await load(file, force)
  }

  const reload = (force: boolean): Promise<void> => scanning.run(() => scan(force))
  const reloadTimer = background.timer('reload skills', () => reload(false))
  const reloadSoon = (): void => reloadTimer.set(SETTLE_MS)
  const failures = (): { file: string; error: string }[] =>
    [...results].flatMap(([file, result]) => ('error' in result ? [{ file, error: result.error }] : []))

  core.closedFolders.push(folder)
  background.onStart(async () => {
    for (const skill of inline) await register(environment, inlinePlugin(environment, skill))
    await background.run('load skills', () => reload(false))
    folderSetting.changed.on(reloadSoon)
  })
  background.onStop(() =>
    scanning.run(() => {
      watcher?.close()
      for (const file of results.keys()) unload(file)
    }),
  )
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
    output: () =>
      z.object({ loaded: z.array(z.string()), failed: z.array(z.object({ file: z.string(), error: z.string() })) }),
    async run() {
      await reload(true)
      return {
        loaded: [...results.values()].flatMap((result) => ('name' in result ? result.name : [])),
        failed: failures(),
      }
    },
  })
}

async function register(environment: PluginEnvironment, plugin: Plugin, unloadOld?: Cancel): Promise<Cancel> {
  const { name, description, input } = plugin
  const calls = new ConcurrencyLimit(CONCURRENT_CALLS)
  const runInTurn = (params: JsonObject, context: SkillContext): Promise<Json> => {
    const { seconds } = environment.limits()
    const message = `It was busy with ${CONCURRENT_CALLS} other calls for ${seconds} s.`
    // This limit ends only the wait for a turn. A call that has started has a time limit of its own.
    const wait = { timeoutMs: seconds * SECOND_MS, message, signal: context.signal }
    return withTimeout(environment.core.clock, wait, (signal) =>
      calls.run(() => plugin.run(params, context), { signal }),
    )
  }
  try {
    const validator = (await import('./input-schema.ts')).patternlessValidatorOf(input) as z.ZodType<JsonObject>
    unloadOld?.()
    const remove = environment.core.skills.add({
      name,
      description,
      // Nothing stops a skill from using the network.
      effect: 'send',
      input: validator,
      inputSchema: input,
      run: (params, context) =>
        runInTurn(params, context).catch((error: unknown) => {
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
