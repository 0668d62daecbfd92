// Makes a fresh clone ready, with nothing but Node: npm packages, then the build.
// With --native, also the system's packages, bubblewrap among them, and the build of the C++ and QML parts.
import { spawnSync } from 'node:child_process'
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

if (native) await installSystemPackages(NATIVE_PACKAGES)
if (!hasNpmPackages()) await installNpmPackages()
run(process.execPath, ['scripts/build.mjs'])
if (native) run(process.execPath, ['scripts/native.mjs'])

/** Whether they were installed since the lock file changed, and for this Node, to which SQLite's binary is tied. */
function hasNpmPackages() {
  const changedMs = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0
  const probe = "require('esbuild'); new (require('better-sqlite3-multiple-ciphers'))(':memory:')"
  const isFresh = changedMs('node_modules/.package-lock.json') + 1000 >= changedMs('package-lock.json')
  return isFresh && spawnSync(process.execPath, ['-e', probe]).status === 0
}

async function installNpmPackages() {
  console.error('Installing npm packages. The first time, compiling SQLite can take a minute or two.')
  run('npm', ['ci', '--include=dev', '--ignore-scripts', '--loglevel=error'])
  const rebuild = ['rebuild', 'better-sqlite3-multiple-ciphers', 'esbuild']
  if (!succeeds('npm', rebuild)) {
    await installSystemPackages(COMPILER_PACKAGES)
    run('npm', rebuild)
  }
}

async function installSystemPackages(packages) {
  const query = spawnSync('dpkg', ['--get-selections', ...packages], { encoding: 'utf8' })
  if (query.error) {
    console.error(`This is no Debian system, so install your own equivalents of: ${packages.join(' ')}`)
    return
  }
  const installed = query.stdout.match(/^[^:\s]+(?=\S*\s+(install|hold)$)/gm) ?? []
  const missing = packages.filter((name) => !installed.includes(name))
  if (missing.length === 0) return
  if (process.stdin.isTTY && !process.env.CI) {
    const terminal = createInterface({ input: process.stdin, output: process.stderr })
    const answer = await terminal.question(`Install ${missing.join(' ')} with apt-get? [y/N] `)
    terminal.close()
    if (!/^y/i.test(answer.trim())) fail('Nothing was installed. Install those packages, then run this again.')
  }
  const apt = [...(process.getuid() === 0 ? [] : ['sudo']), 'env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qq']
  run(apt[0], [...apt.slice(1), 'update'])
  run(apt[0], [...apt.slice(1), 'install', '--yes', '--no-install-recommends', ...missing])
}

/** Set-up reports on stderr, which leaves stdout to the command that follows. */
function succeeds(program, args) {
  return spawnSync(program, args, { stdio: ['inherit', 2, 2], env: { JOBS: 'max', ...process.env } }).status === 0
}

function run(program, args) {
  if (!succeeds(program, args)) fail(`Set-up failed at: ${program} ${args.join(' ')}`)
}

function fail(message) {
  console.error(message)
  process.exit(1)
}
