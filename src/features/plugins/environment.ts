import { isAbsolute, resolve } from 'node:path'
import * as z from 'zod'
import { secondsSchema } from '../../base/values/duration.ts'
import { listOf, wholeNumber } from '../../base/values/schemas.ts'
import { isSkillForPeer } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import type { CallFiles } from '../tasks/files/call-files.ts'
import { CutOffFiles } from './cut-off-files.ts'
import { NestedCalls } from './nested-calls.ts'
import type { PluginEnvironment } from './plugin.ts'
import { Privileges } from './privileges.ts'
import { SkillLogs } from './skill-logs.ts'

/** For a peer these touch only that peer's own files, so a skill that was granted them needs no approval as well. */
const CONFINED_TO_PEER = ['storage.upload', 'storage.download', 'storage.remove']

const lower = (next: number, current: number): boolean => next < current

/** The limits and grants that the owner gives third-party skills. */
export function createPluginEnvironment(core: Core, bus: ModuleBus, files: CallFiles): PluginEnvironment {
  const seconds = core.settings.define({
    key: 'skill_seconds',
    description: 'How long one call of a third-party skill may run.',
    schema: secondsSchema(1, 86_400),
    initial: 60,
    tightens: lower,
  })
  const memoryMb = core.settings.define({
    key: 'skill_memory_mb',
    description: "How much memory a third-party skill's process may use, in MiB.",
    schema: wholeNumber(96, 65_536),
    initial: 256,
    tightens: lower,
  })
  const privileges = new Privileges(core)
  const offline = core.settings.define<string[]>({
    key: 'offline_skills',
    description:
      'The third-party skills that are cut off from the network, by their names or those of their files or folders.',
    schema: listOf(z.string().trim().toLowerCase(), 1000),
    initial: [],
    // Only the owner may add other words than a skill's name, because the model takes settings on trust.
    tightens: (next, current) =>
      current.every((name) => next.includes(name)) &&
      next.every((name) => current.includes(name) || privileges.loaded.has(name) || cutOff.knows(name)),
  })
  const cutOff: CutOffFiles = new CutOffFiles(core.store, () => offline.get())
  const sharedFolders = core.settings.define<string[]>({
    key: 'sandbox_folders',
    description:
      'More folders that every third-party skill may read, such as where a program is installed. Homes stay hidden.',
    schema: listOf(z.string().trim().refine(isAbsolute, 'Expected an absolute path.'), 100),
    initial: [],
    tightens: (next, current) => next.every((folder) => current.includes(folder)),
  })
  core.permissions.standingGrants.push(
    (caller, skill) => isSkillForPeer(caller) && CONFINED_TO_PEER.includes(skill.name),
  )
  return {
    core,
    bus,
    privileges,
    files,
    logs: new SkillLogs(core),
    limits: () => ({ seconds: seconds.get(), memoryMb: memoryMb.get() }),
    offline: () => offline.get(),
    cutOff,
    sharedFolders: () => sharedFolders.get().map((folder) => resolve(folder)),
    onSandboxChange(listener) {
      offline.changed.on(listener)
      sharedFolders.changed.on(listener)
    },
    calls: new NestedCalls(core, privileges),
  }
}
