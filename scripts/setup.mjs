// Makes a fresh clone ready, with nothing but Node: npm packages, then the build.
// With --native, also the system's packages, bubblewrap among them, and the build of the C++ and QML parts.
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { statSync } from 'node:fs'
import { createInterface } from 'node:readline/promises'

const QML_MODULES = [
  'qtquick',
  'qtquick-controls',
  'qtquick-dialogs',
  'qtquick-layouts',
  'qtquick-templates',
  'qtquick-window',
  'qtqml-workerscript',
  'qttest',
  'qt-labs-folderlistmodel',
]
/** What node-gyp needs to compile SQLite where no prebuilt one can be had. */
const COMPILER_PACKAGES = ['g++', 'make', 'python3']
const NATIVE_PACKAGES = [
  ...COMPILER_PACKAGES,
  'cmake',
  'qt6-base-dev',
  'qt6-declarative-dev-tools',
  'qt6-remoteobjects-dev',
  ...QML_MODULES.map((name) => `qml6-module-${name}`),
  'fonts-dejavu-core',
  'age',
  'bubblewrap',
]

const native = process.argv.includes('--native')
const [major, minor] = process.versions.node.split('.').map(Number)
if (major < 20 || (major === 20 && minor < 19))
  fail(`logos-agent needs Node 20.19 or newer, and this is ${process.version}.`)

// Compiling SQLite keeps one core busy for a minute or two, so all else is done meanwhile.
const system = installWithApt(native ? await missingPackages(NATIVE_PACKAGES) : [])
const mustInstall = !hasNpmPackages()
const packages = mustInstall ? installNpmPackages() : Promise.resolve()
const steps = [system, packages.then(build), mustInstall && packages.then(installSqlite)]
const failed = (await Promise.allSettled(steps)).find(({ status }) => status === 'rejected')
if (failed) fail(failed.reason.message)

async function build() {
  await run(process.execPath, ['scripts/build.mjs'])
  await system
  // SQLite is one long compilation, so it would end last if it had to share its core.
  if (native) await run('nice', [process.execPath, 'scripts/native.mjs'])
}

/** Whether they were installed since the lock file changed, and for this Node, to which SQLite's binary is tied. */
function hasNpmPackages() {
  const changedMs = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0
  const probe = "require('esbuild'); new (require('better-sqlite3-multiple-ciphers'))(':memory:')"
  const isFresh = changedMs('node_modules/.package-lock.json') + 1000 >= changedMs('package-lock.json')
  return isFresh && spawnSync(process.execPath, ['-e', probe]).status === 0
}

async function installNpmPackages() {
  console.error('Installing npm packages. The first time, compiling SQLite can take a minute or two.')
  await run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-progress', '--loglevel=error'])
  await run('npm', ['rebuild', 'esbuild'])
}

async function installSqlite() {
  const rebuild = () => run('npm', ['rebuild', 'better-sqlite3-multiple-ciphers', '--no-progress'])
  try {
    await rebuild()
  } catch {
    await system
    await installWithApt(await missingPackages(COMPILER_PACKAGES))
    await rebuild()
  }
}

/** Those that are to be installed. At a terminal, it asks first. */
async function missingPackages(wanted) {
  const query = spawnSync('dpkg', ['--get-selections', ...wanted], { encoding: 'utf8' })
  if (query.error) {
    console.error(`This is no Debian system, so install your own equivalents of: ${wanted.join(' ')}`)
    return []
  }
  const installed = query.stdout.match(/^[^:\s]+(?=\S*\s+(install|hold)$)/gm) ?? []
  const missing = wanted.filter((name) => !installed.includes(name))
  if (missing.length > 0 && process.stdin.isTTY && !process.env.CI) {
    const terminal = createInterface({ input: process.stdin, output: process.stderr })
    const answer = await terminal.question(`Install ${missing.join(' ')} with apt-get? [y/N] `)
    terminal.close()
    if (!/^y/i.test(answer.trim())) fail('Nothing was installed. Install those packages, then run this again.')
  }
  return missing
}

async function installWithApt(names) {
  if (names.length === 0) return
  const apt = [...(process.getuid() === 0 ? [] : ['sudo']), 'env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qq']
  await run(apt[0], [...apt.slice(1), 'update'])
  await run(apt[0], [...apt.slice(1), 'install', '--yes', '--no-install-recommends', ...names])
}

/** Set-up reports on stderr, which leaves stdout to the command that follows. */
async function run(program, args) {
  const child = spawn(program, args, { stdio: ['inherit', 2, 2], env: { JOBS: 'max', ...process.env } })
  const [status] = await once(child, 'exit').catch(() => [])
  if (status !== 0) throw new Error(`Set-up failed at: ${program} ${args.join(' ')}`)
}

function fail(message) {
  console.error(message)
  process.exit(1)
}
