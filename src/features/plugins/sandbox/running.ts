// A sandbox hides the homes that there are when it starts. This finds those that would show a later one.
import { readdirSync, readFileSync } from 'node:fs'
import { contains } from '../../../core/gate/paths.ts'

/** New namespaces of every kind, no privileges even for root, and no terminal to type into. */
export const ISOLATION = ['--unshare-all', '--unshare-user', '--cap-drop', 'ALL', '--new-session', '--die-with-parent']

/** A running sandbox of any agent on this machine that shows the real path `path`, with the folder that it is shown. */
export function sandboxShowing(path: string): { pid: string; folder: string } | undefined {
  for (const pid of processIds()) {
    const args = argumentsOf(pid)
    if (!ISOLATION.every((flag, index) => args[index] === flag)) continue
    const options = args.slice(0, args.indexOf('--'))
    // Later mounts lie over earlier ones.
    const last = options.findLastIndex(
      (option, index) =>
        ['--ro-bind', '--bind', '--tmpfs'].includes(option) && contains(options[index + 1] ?? '', path),
    )
    if (last !== -1 && options[last] !== '--tmpfs') return { pid, folder: options[last + 1] ?? '' }
  }
  return undefined
}

function processIds(): string[] {
  return process.platform === 'linux' ? readdirSync('/proc').filter((name) => /^\d+$/.test(name)) : []
}

/** A process that has just ended has none. */
function argumentsOf(pid: string): string[] {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0').slice(1)
  } catch {
    return []
  }
}
