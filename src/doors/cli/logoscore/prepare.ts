import { existsSync, statSync } from 'node:fs'
import { mkdir, writeFile } from 'node:fs/promises'
import type { Configuration } from '../../../agent/flags.ts'
import { readTextIfPresent } from '../../../base/store/files.ts'
import { readHomeRecord } from '../../../base/store/home.ts'
import { downLogoscore } from './daemon.ts'
import { prepareUserFolder } from './environment.ts'
import { HostProgram } from './host-program.ts'
import { bundlePath, installBundle } from './install.ts'
import { daemonFiles } from './logoscore.ts'

type Note = (text: string) => void

/** Makes the home ready for `superviseHost`: no daemon is left from before, and the module is the bundle's. */
export async function prepareHost(home: string, given: Configuration, note: Note): Promise<void> {
  const record = await readHomeRecord(home)
  const program = await HostProgram.find(home, { ...record?.connection, ...given.connection })
  await downLogoscore(home)
  await mkdir(daemonFiles(home).modules, { recursive: true, mode: 0o700 })
  await prepareUserFolder(home)
  await installModule(home, program, note)
  note(`Starting ${program.path}`)
}

/** A module that is installed already will do when there is no bundle. */
async function installModule(home: string, program: HostProgram, note: Note): Promise<void> {
  const files = daemonFiles(home)
  const bundle = bundlePath('agent')
  if (!existsSync(bundle) && program.hasModule('agent')) return
  const { size, mtimeMs } = statSync(bundle, { throwIfNoEntry: false }) ?? {}
  const stamp = `${bundle} ${size} ${mtimeMs}`
  if ((await readTextIfPresent(files.installed)) === stamp && program.hasModule('agent')) return
  note('Installing the module')
  await installBundle(bundle, { base: files.folder })
  await writeFile(files.installed, stamp)
}
