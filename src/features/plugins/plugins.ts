import { type FSWatcher, watch } from 'node:fs'
import { mkdir, readdir, realpath } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import * as z from 'zod'
import type { Cancel } from '../../base/async/clock.ts'
import { Lock } from '../../base/async/concurrency.ts'
import { messageOf } from '../../base/values/errors.ts'
import type { Core, Finding } from '../../core/gate/core.ts'
import { folderSchema } from '../../core/gate/core-settings.ts'
import { noParams } from '../../core/gate/meta.ts'
import { filesFolderOf, followLinks } from '../../core/gate/paths.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import type { CallFiles } from '../tasks/files/call-files.ts'
import type { PluginDefinition } from './define.ts'
import { createPluginEnvironment } from './environment.ts'
import { inlinePlugin } from './inline-plugin.ts'
import { addNotLoaded, likelyName } from './not-loaded.ts'
import type { Plugin } from './plugin.ts'
import { register } from './register.ts'
import { findSandbox } from './sandbox/bubblewrap.ts'
import { realPaths } from './sandbox/mounts.ts'
import { listSkillFiles, MAIN_FILES, readSkillFile, type SkillFile } from './skill-files.ts'

/** What came of loading the file at `path`. For one that failed, `name` is a guess, and `unload` removes its notice. */
type LoadResult = { path: string; sha256?: string; name: string; unload: Cancel } & (
  | { plugin: Plugin }
  | { error: string }
)

type Ports = { bus: ModuleBus; files: CallFiles }

/** Editors save a file in several steps. */
const SETTLE_MS = 100

// A listener takes the place of Node's own, which would open a debugger into this process for whoever sends the signal.
const ignoreDebugSignal = (): void => {}

/** Loads the skills folder, and keeps up with changes to it. */
export function addPlugins(core: Core, { bus, files }: Ports, inline: readonly PluginDefinition[] = []): void {
  const { background } = core
  const environment = createPluginEnvironment(core, bus, files)
  const folderSetting = core.settings.define({
    key: 'skills_dir',
    description: 'The folder of third-party skills. By default, `skills` in the home.',
    schema: folderSchema,
    initial: null,
  })
  const folder = (): string => folderSetting.get() ?? join(core.home, 'skills')
  /** By the label of the file. */
  const results = new Map<string, LoadResult>()
  const watchers: FSWatcher[] = []
  const scanning = new Lock()

  const unload = (label: string): void => {
    results.get(label)?.unload()
    results.delete(label)
  }
  const renewAll = (): void => {
    for (const result of results.values()) if ('plugin' in result) result.plugin.renew?.()
  }

  const load = async (real: string, label: string, force: boolean): Promise<void> => {
    const path = join(real, label)
    const last = results.get(label)
    let file: SkillFile | undefined
    try {
      file = await readSkillFile(real, label)
      const { sha256, hasOwnFolder } = file
      // What such a skill lacked may have been installed in its folder since.
      const mayLoadNow = hasOwnFolder && last !== undefined && 'error' in last
      if (!force && !mayLoadNow && last?.path === path && last.sha256 === sha256) return
      const loader = label.toLowerCase().endsWith('.json')
        ? (await import('./wrapper-plugin.ts')).loadWrapper
        : (await import('./script-plugin.ts')).loadScript
      if (!process.listeners('SIGUSR1').includes(ignoreDebugSignal)) process.on('SIGUSR1', ignoreDebugSignal)
      const plugin = await loader(environment, file)
      const makeRoom = (): void => {
        unload(label)
        for (const other of results.values()) if ('error' in other && other.name === plugin.name) other.unload()
      }
      const remove = await register(environment, plugin, makeRoom)
      results.set(label, { path, sha256, name: plugin.name, plugin, unload: remove })
    } catch (cause) {
      unload(label)
      const error = messageOf(cause)
      const name = likelyName(label, file?.text ?? '')
      results.set(label, {
        path,
        sha256: file?.sha256,
        name,
        error,
        unload: addNotLoaded(core, { name, label, error }),
      })
      core.log.warn({ file: path, error }, 'skill not loaded')
    }
  }

  const watchFolder = (path: string, matters: (name: string | null) => boolean): void => {
    const onChange = (_: string, name: string | null): void => {
      if (!matters(name)) return
      renewAll()
      reloadSoon()
    }
    watchers.push(watch(path, { persistent: false }, onChange).on('error', () => {}))
  }
  const stopWatching = (): void => {
    for (const watcher of watchers.splice(0)) watcher.close()
  }

  const scan = async (force: boolean): Promise<void> => {
    await mkdir(folder(), { recursive: true, mode: 0o700 })
    const real = await realpath(folder())
    stopWatching()
    if (background.signal.aborted) return
    watchFolder(real, () => true)
    // A new skill's folder is made before its file, so every folder is watched for a main file.
    for (const entry of await readdir(real, { withFileTypes: true })) {
      if (!entry.isDirectory() && !entry.isSymbolicLink()) continue
      const holdsSkill = (): boolean => [...results.keys()].some((label) => dirname(label) === entry.name)
      const matters = (name: string | null): boolean => MAIN_FILES.includes(String(name)) || holdsSkill()
      await background.run('watch skills', () => watchFolder(join(real, entry.name), matters))
    }
    // Whoever may download a file must not install a skill by naming it skill.mjs.
    const filesFolder = await followLinks(filesFolderOf(core))
    const isInFilesFolder = (label: string): boolean =>
      filesFolder !== real && realPaths([join(real, dirname(label))]).includes(filesFolder)
    const labels = (await listSkillFiles(real)).filter((label) => !isInFilesFolder(label))
    for (const label of results.keys()) if (!labels.includes(label)) unload(label)
    for (const label of labels) await load(real, label, force)
  }

  const reload = (force: boolean): Promise<void> => scanning.run(() => scan(force))
  const reloadTimer = background.timer('reload skills', () => reload(false))
  const reloadSoon = (): void => reloadTimer.set(SETTLE_MS)
  const failures = (): { file: string; error: string }[] =>
    [...results.values()].flatMap((result) => ('error' in result ? [{ file: result.path, error: result.error }] : []))

  core.closedFolders.push(folder)
  background.onStart(async () => {
    for (const skill of inline) await register(environment, inlinePlugin(environment, skill))
    await background.run('load skills', () => reload(false))
    environment.privileges.tieToLoadedFiles()
    folderSetting.changed.on(reloadSoon)
    environment.onSandboxChange(renewAll)
  })
  background.onStop(() =>
    scanning.run(() => {
      stopWatching()
      for (const label of results.keys()) unload(label)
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
  core.checks.push(sandboxFindings, () => environment.privileges.findings())
  environment.logs.addSkill((wanted) => {
    const name = wanted.toLowerCase()
    if (inline.some((skill) => skill.name === name)) return name
    const named = [...results].filter(([label, result]) => result.name === name || label === wanted)
    return (named.find(([, result]) => 'plugin' in result) ?? named[0])?.[0]
  })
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
        loaded: [...results.values()].flatMap((result) => ('plugin' in result ? result.name : [])),
        failed: failures(),
      }
    },
  })
}

async function sandboxFindings(): Promise<Finding[]> {
  const sandbox = await findSandbox()
  if (sandbox.works) return [{ check: 'sandbox', state: 'ok', detail: 'Skills and MCP servers run in bubblewrap.' }]
  const effect = "Wrapped commands and MCP servers run only if trusted, and scripts only under Node's permission model."
  return [{ check: 'sandbox', state: 'warning', detail: `${sandbox.problem} ${effect}`, mend: sandbox.mend }]
}
