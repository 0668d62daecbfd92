import { mkdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { packagePath } from '../src/base/package.ts'
import { replaceFile } from '../src/base/store/files.ts'
import { catalogueFiles, parseCatalogueUrl, REPOSITORY_FILE } from './catalogue.ts'
import { appContents, type Contents, moduleContents, NETWORK_MODULES } from './contents.ts'
import { sha256 } from './manifest.ts'
import { type Package, pack } from './package.ts'
import { ownKeyFile, readKey } from './signing-key.ts'

/** Right only for trying the catalogue on the machine that built it. */
const LOCAL_CATALOGUE_URL = 'https://localhost/logos-agent/'

export interface BundleOptions {
  out: string
  /** By default, this user's own key. */
  keyFile?: string
  /** Where the folder `catalogue` will be served. */
  url?: string
  level?: number
}

/** Writes the two signed bundles, their SHA256SUMS and the folder `catalogue`, and returns a report for a person. */
export async function writeBundles({ out, keyFile: givenKeyFile, url, level }: BundleOptions): Promise<string> {
  const served = parseCatalogueUrl(url ?? LOCAL_CATALOGUE_URL)
  const catalogue = join(out, 'catalogue')
  await mkdir(catalogue, { recursive: true })
  const keyFile = givenKeyFile ?? (await ownKeyFile())
  const key = await readKey(keyFile, [packagePath(''), out])
  const packed = ({ manifest, variants, files }: Contents): Promise<Package> =>
    pack(manifest, variants, files, { key, level })

  const module = await packed(moduleContents())
  const sums = await writePackages(out, { agent: module, agent_owner: await packed(appContents([])) })

  // Basecamp fetches a catalogue package's dependencies by itself, so here the app can ask for all that it may use.
  const app = await packed(appContents(NETWORK_MODULES))
  await writePackages(catalogue, { agent: module, agent_owner: app })
  for (const [name, content] of Object.entries(catalogueFiles([module, app], served, new Date()))) {
    await writeFile(join(catalogue, name), `${JSON.stringify(content, null, 2)}\n`)
  }

  const advice = url ? '' : ' To publish it elsewhere, pass --url.'
  const serving = `Serve ${catalogue} at ${served}, and add ${served}${REPOSITORY_FILE} to Basecamp.${advice}`
  return `${sums}Signed with ${keyFile}. Keep that key, and sign every release with it.\n${serving}\n`
}

/** Returns the text of their SHA256SUMS. */
async function writePackages(folder: string, packages: Record<string, Package>): Promise<string> {
  let sums = ''
  for (const [name, { archive }] of Object.entries(packages)) {
    await replaceFile(join(folder, `${name}.lgx`), (path) => writeFile(path, archive))
    sums += `${sha256(archive)}  ${name}.lgx\n`
  }
  await writeFile(join(folder, 'SHA256SUMS'), sums)
  return sums
}
