import { existsSync } from 'node:fs'
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { dirname, join } from 'node:path'
import { unpack, variantOf } from '../../../../lgx/package.ts'
import { packagePath } from '../../../base/package.ts'
import { AgentError } from '../../../base/values/errors.ts'

export type Installed = { name: string; version: string; path: string; signer: string | null }

export interface InstallOptions {
  /** Gets `modules/NAME`, or `plugins/NAME` for an app. */
  base: string
  /** The host is a development build. */
  dev?: boolean
  /** Refuse a bundle that this `did:jwk:` did not sign. */
  signer?: string
}

/** In the given folder, else `AGENT_BUNDLE_DIR`, else where `npm run bundle` writes it. */
export function bundlePath(name: string, folder = process.env.AGENT_BUNDLE_DIR || packagePath('dist')): string {
  return join(folder, `${name}.lgx`)
}

export function basecampFolder(dev: boolean): string {
  const data =
    process.platform === 'darwin'
      ? join(homedir(), 'Library/Application Support')
      : process.env.XDG_DATA_HOME || join(homedir(), '.local/share')
  return process.env.LOGOS_USER_DIR || join(data, 'Logos', dev ? 'LogosBasecampDev' : 'LogosBasecamp')
}

/** Lays a bundle out as Logos's own installer does, but replaces the whole folder, so that no stale file stays. */
export async function installBundle(file: string, { base, dev, signer: wanted }: InstallOptions): Promise<Installed> {
  if (!existsSync(file)) {
    const advice = 'Run `npm run bundle` in a checkout, and set AGENT_BUNDLE_DIR if the bundles are not in its dist/.'
    throw new AgentError('not_found', `There is no bundle at ${file}. ${advice}`)
  }
  const { name, version, type, signer, files } = await unpack(await readFile(file), variantOf() + (dev ? '-dev' : ''))
  if (wanted !== undefined && signer !== wanted.trim()) {
    throw new AgentError(
      'forbidden',
      `${file} is ${signer ? `signed by ${signer}` : 'not signed'}, so it was not installed.`,
    )
  }

  const path = join(base, type === 'core' ? 'modules' : 'plugins', name)
  // Outside the folder that hosts scan.
  const staging = join(base, `.${name}.part`)
  await rm(staging, { recursive: true, force: true })
  for (const packed of files) {
    await mkdir(dirname(join(staging, packed.path)), { recursive: true })
    await writeFile(join(staging, packed.path), packed.content, { mode: packed.mode })
  }
  await mkdir(dirname(path), { recursive: true })
  await rm(path, { recursive: true, force: true })
  await rename(staging, path)
  return { name, version, path, signer: signer ?? null }
}
