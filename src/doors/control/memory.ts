import { totalmem } from 'node:os'
import { dirname, join } from 'node:path'
import { readTextIfPresent } from '../../base/store/files.ts'
import { formatBytes } from '../../base/values/size.ts'
import type { Finding } from '../../core/gate/core.ts'
import { GOING_LIVE } from '../../networks/logos/going-live.ts'

export interface Memory {
  machineBytes: number
  /** The lowest limit of this process's control groups. Infinite if they set none. */
  limitBytes: number
  freeBytes: number
}

/** `root` stands for `/`. */
export async function readMemory(root = '/'): Promise<Memory> {
  const available = /^MemAvailable:\s*(\d+) kB/m.exec((await readTextIfPresent(join(root, 'proc/meminfo'))) ?? '')
  return {
    machineBytes: totalmem(),
    limitBytes: await controlGroupLimit(root),
    freeBytes: available ? Number(available[1]) * 1024 : totalmem(),
  }
}

/** Only ever a warning, because the need is a figure that others report, and receiving money takes no proof. */
export function memoryFinding({ machineBytes, limitBytes, freeBytes }: Memory): Finding {
  const check = 'memory'
  const neededBytes = GOING_LIVE.proof.memoryBytes
  const need = `A proof needs about ${formatBytes(neededBytes)}`
  const warning = (lack: string, mend: string): Finding => ({
    check,
    state: 'warning',
    detail: `${need}, and ${lack}.`,
    mend,
  })
  if (machineBytes < neededBytes) {
    return warning(`this machine has ${formatBytes(machineBytes)}`, 'Use a larger machine to send private payments.')
  }
  if (limitBytes < neededBytes) {
    const mend = "Raise the container's memory limit, or MemoryMax of the systemd unit or its slice."
    return warning(`a control group limits the agent to ${formatBytes(limitBytes)}`, mend)
  }
  if (freeBytes < neededBytes) {
    return warning(`only ${formatBytes(freeBytes)} is free now`, 'Unless a proof is under way, stop other programs.')
  }
  return { check, state: 'ok', detail: `${need}, and ${formatBytes(Math.min(limitBytes, freeBytes))} can be had.` }
}

/** `process.constrainedMemory` reads only the process's own group, and misses a limit on a group above it. */
async function controlGroupLimit(root: string): Promise<number> {
  const groups = (await readTextIfPresent(join(root, 'proc/self/cgroup'))) ?? ''
  const versions = [
    { group: /^0::(\/.*)$/m.exec(groups)?.[1], mount: 'sys/fs/cgroup', file: 'memory.max' },
    { group: /^\d+:memory:(\/.*)$/m.exec(groups)?.[1], mount: 'sys/fs/cgroup/memory', file: 'memory.limit_in_bytes' },
  ]
  const paths = versions.flatMap(({ group, mount, file }) =>
    group === undefined ? [] : withAncestors(group).map((folder) => join(root, mount, folder, file)),
  )
  const texts = await Promise.all(paths.map((path) => readTextIfPresent(path).catch(() => undefined)))
  // A group with no limit says `max`.
  return Math.min(...texts.map((text) => Number(text) || Number.POSITIVE_INFINITY))
}

function withAncestors(group: string): string[] {
  return dirname(group) === group ? [group] : [group, ...withAncestors(dirname(group))]
}
