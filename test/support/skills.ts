import { spawnSync } from 'node:child_process'
import { mkdirSync, writeFileSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { onTestFinished, vi } from 'vitest'
import { startCore } from '../../src/core/gate/core.ts'
import { addPlugins } from '../../src/features/plugins/plugins.ts'
import { LocalBus } from '../../src/networks/embedded/bus.ts'
import { operator, tempDir, testCore } from './core.ts'
import { SkippingClock } from './skipping-clock.ts'

// This asks bubblewrap itself, so that a fault in our use of it fails the tests and does not skip them.
const hasSandbox =
  spawnSync('bwrap', ['--unshare-all', '--unshare-user', '--ro-bind', '/', '/', '--proc', '/proc', 'true']).status === 0

export function needsSandbox(test) {
  test.skip(!hasSandbox, 'bubblewrap is not installed, or cannot make namespaces here')
}

/** For the rest of the test, `bwrap` fails as it does where namespaces are forbidden. */
export function breakSandbox() {
  const folder = tempDir()
  const program = '#!/bin/sh\necho "bwrap: No permissions to create new namespace" >&2; exit 1\n'
  writeFileSync(join(folder, 'bwrap'), program, { mode: 0o755 })
  vi.stubEnv('PATH', folder + delimiter + process.env.PATH)
  onTestFinished(() => vi.unstubAllEnvs())
}

export const script = (name, body, extra = '') =>
  `export default { name: '${name}', description: 'A test.', ${extra} async run(params, context) { ${body} } }`

/** Writes texts, or objects as JSON, under their relative paths. Returns the folder. */
export function writeFiles(folder, files) {
  mkdirSync(folder, { recursive: true })
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true })
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content))
  }
  return folder
}

/** A core with only the meta skills and these files in its skills folder. */
export async function agentWith(files, settings = {}, modules = {}) {
  const core = testCore({ clock: new SkippingClock() })
  const folder = writeFiles(settings.skills_dir ?? join(core.home, 'skills'), files)
  addPlugins(core, { bus: new LocalBus(core.clock, modules) })
  core.settings.apply(settings)
  await startCore(core)
  return { core, folder, call: (name, params = {}, options = {}) => core.gate.call(operator, name, params, options) }
}
