import { fileURLToPath } from 'node:url'
import manifest from '../../package.json' with { type: 'json' }

export const VERSION: string = manifest.version

/** A path in the installed package. This file is two folders deep both as source and once bundled. */
export function packagePath(relative: string): string {
  return fileURLToPath(new URL(`../../${relative}`, import.meta.url))
}

/** The built form of `NAME.entry.ts`, to start as a process or a worker. */
export function entryPath(name: string): string {
  return packagePath(`dist/js/${name}.js`)
}
