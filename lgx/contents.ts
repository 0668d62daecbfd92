import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { basename, join } from 'node:path'
import { packagePath, VERSION } from '../src/base/package.ts'
import type { Manifest } from './manifest.ts'
import { textFile, variantOf } from './package.ts'
import type { PackedFile } from './tar.ts'

export type Contents = { manifest: Manifest; variants: string[]; files: PackedFile[] }

const PLUGIN = 'agent_plugin.so'
const LICENCES = ['LICENSE-APACHE', 'LICENSE-MIT']
/** The module is native, so it exists only for the platform that built it, and the app is of no use without it. */
const VARIANTS = [variantOf(), `${variantOf()}-dev`]

/** What the app uses on the Logos network. An owner holds no money, so no wallet is among them. */
export const NETWORK_MODULES = ['delivery_module', 'storage_module']

/** What stays outside the JavaScript bundle, and the files of each that a run needs. */
const PACKAGES: Record<string, RegExp> = {
  'better-sqlite3-multiple-ciphers': /^(lib\/.*\.js|build\/Release\/better_sqlite3\.node)$/,
  bindings: /^bindings\.js$/,
  'file-uri-to-path': /^index\.js$/,
  zod: /^(?!src\/).*(\.js|package\.json)$/,
}

/** Where each file of the module comes from. The running Node goes in, because SQLite's binary was built for it. */
export function moduleSources(): Map<string, string> {
  const node = realpathSync(process.execPath)
  const nodeLicence = join(node, '../../LICENSE')
  const built = [PLUGIN, 'libagent.so', 'agent_bridge.node', 'metadata.json']
  const own = [
    ...['package.json', ...LICENCES],
    ...filesIn('dist/js').map((file) => `dist/js/${file}`),
    ...Object.entries(PACKAGES).flatMap(([name, needed]) =>
      filesIn(`node_modules/${name}`)
        .filter((file) => needed.test(file) || /^(package\.json|LICENSE(\.md)?)$/.test(file))
        .map((file) => `node_modules/${name}/${file}`),
    ),
  ]
  return new Map([
    ['bin/node', node],
    ...librariesBesideNode().map((library) => [`lib/${basename(library)}`, realpathSync(library)] as const),
    ['agent.h', packagePath('native/agent.h')],
    ...(existsSync(nodeLicence) ? [['LICENSE-NODE', nodeLicence] as const] : []),
    ...built.map((file) => [file, packagePath(`build/out/${file}`)] as const),
    ...own.map((file) => [file, packagePath(file)] as const),
  ])
}

/** Some builds of Node, such as conda-forge's, find their libraries by a path relative to the program. */
function librariesBesideNode(): string[] {
  const { sharedObjects } = process.report.getReport() as { sharedObjects: string[] }
  return sharedObjects.filter((library) => library.includes('/bin/../lib/'))
}

export function moduleContents(): Contents {
  const { name, version, description, author, type, dependencies } = JSON.parse(
    readFileSync(packagePath('build/out/metadata.json'), 'utf8'),
  ) as Manifest
  const main = Object.fromEntries(VARIANTS.map((variant) => [variant, PLUGIN]))
  return {
    manifest: { name, version, description, author, type, dependencies, category: 'agents', icon: '', main },
    variants: VARIANTS,
    files: [...moduleSources()].map(([path, source]) => readPackedFile(path, source)),
  }
}

/** Basecamp loads `agent` and `otherModules` before the app, and refuses to open it if one is not installed. */
export function appContents(otherModules: readonly string[]): Contents {
  const metadata = {
    name: 'agent_owner',
    version: VERSION,
    description: 'Chat with your agents, approve their spends and set their limits',
    author: 'The logos-agent authors',
    type: 'ui_qml',
    category: 'agents',
    icon: 'icon.png',
    view: 'Main.qml',
    dependencies: [...otherModules, 'agent'],
  }
  return {
    manifest: { ...metadata, main: {} },
    variants: VARIANTS,
    files: [
      ...filesIn('qml').map((file) => readPackedFile(file, packagePath(`qml/${file}`))),
      ...LICENCES.map((file) => readPackedFile(file, packagePath(file))),
      textFile('metadata.json', JSON.stringify(metadata, null, 2)),
    ],
  }
}

function filesIn(folder: string): string[] {
  return readdirSync(packagePath(folder), { recursive: true, encoding: 'utf8' }).filter((file) =>
    statSync(packagePath(`${folder}/${file}`)).isFile(),
  )
}

/** The mode follows from the name, so that no umask shows in a bundle. */
function readPackedFile(path: string, source: string): PackedFile {
  return { path, mode: /^bin\/|\.(so|node)$/.test(path) ? 0o755 : 0o644, content: readFileSync(source) }
}
