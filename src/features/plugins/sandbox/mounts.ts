// A sandbox starts with no files at all. This decides what is put into it, as arguments for bubblewrap.
import { existsSync, realpathSync, statSync } from 'node:fs'
import { contains } from '../../../core/gate/paths.ts'
import { homeAround, homesIn, homesInSoftware } from './home-search.ts'
import { runtimeFiles, systemSettings, systemSoftware } from './software.ts'

/** What a program is shown, besides the system's software and Node. Paths that do not exist are left out. */
export interface View {
  /** The skill's folder, as a real path. It may lie inside a home. */
  own?: string
  /** The real path of the folder of this call's files. What is named in it is the only other part of a home to be shown. */
  lent?: string
  /** Installed programs and packages. */
  software: string[]
  readable: string[]
  writable: string[]
  /** Folders that stay empty, as every home does. */
  hidden: string[]
  /** The size of the scratch folder. */
  scratchMb: number
}

export const SCRATCH = '/tmp'

type Mount = { path: string; kind: 'read' | 'write' | 'hide' | 'scratch' | 'proc' | 'dev' }

const OWN_MOUNTS: Mount[] = [
  { path: '/proc', kind: 'proc' },
  { path: '/dev', kind: 'dev' },
  { path: '/dev/shm', kind: 'scratch' },
  { path: SCRATCH, kind: 'scratch' },
]

export function realPaths(paths: readonly string[]): string[] {
  return [...new Set(paths.filter(existsSync).map((path) => realpathSync.native(path)))]
}

/** The paths that lie inside no other of them. */
export function outermost(paths: readonly string[]): string[] {
  return paths.filter((path) => !paths.some((other) => other !== path && contains(other, path)))
}

/** Whether a real path may be shown. A link must not bring in a part of a home, or of the agent's process. */
export function mayShow(path: string, { own, lent, hidden }: Pick<View, 'own' | 'lent' | 'hidden'>): boolean {
  const closed = [homeAround(path) ?? [], realPaths(hidden), '/proc', '/dev'].flat()
  const isOwn = (folder: string): boolean =>
    [own, lent].some((open) => open !== undefined && open !== folder && contains(folder, open) && contains(open, path))
  return closed.every((folder) => !contains(folder, path) || isOwn(folder))
}

/** The arguments that show `view`, and hide every home that lies in what it shows. */
export async function mountArguments(view: View): Promise<string[]> {
  const allowed = (paths: string[]): string[] => realPaths(paths).filter((path) => mayShow(path, view))
  const system = [...systemSoftware(), ...systemSettings(), ...runtimeFiles()]
  const installed = realPaths(system)
  const software = outermost([...new Set([...installed, ...allowed(view.software)])])
  const readable = allowed([...(view.own ? [view.own] : []), ...view.readable])
  const writable = allowed(view.writable).filter((path) => !installed.some((folder) => contains(folder, path)))
  const homes = await Promise.all([
    homesIn([...readable, ...writable]),
    ...software.filter((path) => statSync(path).isDirectory()).map(homesInSoftware),
  ])
  const mounts = withoutNeedless([
    ...OWN_MOUNTS,
    ...mountsOf('read', [...installed, ...allowed(view.software), ...readable]),
    ...mountsOf('write', writable),
    ...mountsOf('hide', realPaths([...homes.flat(), ...view.hidden])),
  ])
  const named = [...system, ...view.software, ...view.readable, ...view.writable]
  return argumentsOf(mounts, named, view.scratchMb)
}

/** The arguments for a sandbox in which only our own code runs, so that nothing has to be hidden. */
export function trialArguments(): string[] {
  const system = [...systemSoftware(), ...runtimeFiles()]
  return argumentsOf(withoutNeedless([...OWN_MOUNTS, ...mountsOf('read', realPaths(system))]), system, 1)
}

function mountsOf(kind: Mount['kind'], paths: string[]): Mount[] {
  return paths.map((path) => ({ path, kind }))
}

/** Puts outer folders first, and drops each mount that would change nothing. */
function withoutNeedless(wanted: Mount[]): Mount[] {
  const mounts: Mount[] = []
  for (const mount of wanted.toSorted((a, b) => a.path.length - b.path.length)) {
    const isNeeded = mount.kind === 'hide' ? isShown(mounts, mount.path) : kindAt(mounts, mount.path) !== mount.kind
    if (isNeeded) mounts.push(mount)
  }
  return mounts
}

function kindAt(mounts: Mount[], path: string): Mount['kind'] | undefined {
  return mounts.findLast((mount) => contains(mount.path, path))?.kind
}

function isShown(mounts: Mount[], path: string): boolean {
  const kind = kindAt(mounts, path)
  return kind === 'read' || kind === 'write'
}

/** Only real paths are mounted, so that a home has one place to be hidden at. Their other names become links. */
function argumentsOf(mounts: Mount[], named: string[], scratchMb: number): string[] {
  const links = [...new Set(named)].filter(
    (path) => !isShown(mounts, path) && realPaths([path]).some((real) => isShown(mounts, real)),
  )
  // Each of these is writable at first: a folder in memory with no bound on its size, or the kernel's settings.
  const sealed = mounts.filter(({ kind }) => ['hide', 'dev', 'proc'].includes(kind)).map(({ path }) => path)
  return [
    ...mounts.flatMap((mount) => argumentsOfMount(mount, scratchMb)),
    ...outermost(links).flatMap((path) => ['--symlink', realpathSync(path), path]),
    ...[...sealed, '/'].flatMap((path) => ['--remount-ro', path]),
  ]
}

function argumentsOfMount({ kind, path }: Mount, scratchMb: number): string[] {
  switch (kind) {
    case 'read':
      return ['--ro-bind', path, path]
    case 'write':
      return ['--bind', path, path]
    case 'hide':
      return statSync(path).isDirectory() ? ['--tmpfs', path] : ['--ro-bind', '/dev/null', path]
    case 'scratch':
      return ['--size', String(scratchMb * 1024 * 1024), '--tmpfs', path]
    case 'proc':
    case 'dev':
      return [`--${kind}`, path]
  }
}
