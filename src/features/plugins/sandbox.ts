import { existsSync, realpathSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { entryPath, packagePath } from '../../base/package.ts'
import { ancestors, contains } from '../../core/gate/paths.ts'

/**
 * The command that runs a skill under Node's permission model: it may read its own folder and installed packages,
 * and may not write files, start processes or threads, or load native code.
 */
export function sandboxCommand(file: string, home: string, memoryMb: number): string[] {
  const folder = dirname(file)
  const packages = ancestors(folder).flatMap((ancestor) =>
    ['package.json', 'node_modules', 'node_modules/logos-agent/dist/js', 'node_modules/logos-agent/package.json'].map(
      (name) => join(ancestor, name),
    ),
  )
  const found = [file, folder, packagePath('dist/js'), packagePath('package.json'), ...packages].filter(existsSync)
  const secrets = realpathSync(home)
  const readable = [...new Set(found.flatMap((path) => [path, realpathSync(path)]))].filter(
    (path) => !contains(path, secrets),
  )
  // Node 20 aborts if one allowed path lies inside another.
  const outermost = readable.filter((path) => !readable.some((other) => other !== path && contains(other, path)))
  return [
    process.execPath,
    process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission',
    ...outermost.map((path) => `--allow-fs-read=${path}`),
    `--max-old-space-size=${memoryMb}`,
    '--no-warnings',
    entryPath('skill-runner'),
    file,
  ]
}
