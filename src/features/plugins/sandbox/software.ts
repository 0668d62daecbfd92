// The installed software that a sandboxed program needs in order to run.
import { existsSync, readdirSync, realpathSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { packagePath } from '../../../base/package.ts'
import { nodeProgram } from '../../../base/programs.ts'
import { ancestors } from '../../../core/gate/paths.ts'

const SYSTEM_FOLDERS = ['bin', 'sbin', 'lib', 'lib32', 'lib64', 'libexec', 'share']

/** The rest of /etc stays out, because services keep their passwords there. */
const SYSTEM_SETTINGS = new RegExp(
  '^(alternatives|ld\\.so\\..*|passwd|group|localtime|timezone|os-release|mime\\.types|fonts|' +
    'hosts|resolv\\.conf|nsswitch\\.conf|gai\\.conf|services|protocols|ca-certificates|crypto-policies|' +
    'python3.*|perl|java.*|ImageMagick.*|ghostscript)$',
)
const CERTIFICATES = [
  '/etc/ssl/certs',
  '/etc/ssl/cert.pem',
  '/etc/ssl/openssl.cnf',
  '/etc/pki/ca-trust',
  '/etc/pki/tls/certs',
]

export function systemSoftware(): string[] {
  return ['/', '/usr', '/usr/local'].flatMap((prefix) => SYSTEM_FOLDERS.map((name) => join(prefix, name)))
}

export function systemSettings(): string[] {
  const names = readdirSync('/etc').filter((name) => SYSTEM_SETTINGS.test(name))
  return [...names.map((name) => join('/etc', name)), ...CERTIFICATES]
}

/** Node and this package. In a Logos module they are installed inside the home. */
export function runtimeFiles(): string[] {
  return [nodeProgram(), join(nodeProgram(), '../../lib'), packagePath('dist/js'), packagePath('package.json')]
}

/** The npm packages that a module in `folder` can import. */
export function packagesFor(folder: string): string[] {
  const names = [
    'package.json',
    'node_modules',
    'node_modules/logos-agent/dist/js',
    'node_modules/logos-agent/package.json',
  ]
  return (
    ancestors(folder)
      .flatMap((ancestor) => names.map((name) => join(ancestor, name)))
      // A link named node_modules must not open whatever folder it points at.
      .filter((path) => existsSync(path) && basename(realpathSync(path)) === basename(path))
  )
}

/** A program, with the npm packages or the Python environment that it was installed in. */
export function filesOfProgram(program: string): string[] {
  const packages = ancestors(realpathSync(program)).findLast((folder) => basename(folder) === 'node_modules')
  const prefix = realpathSync(dirname(dirname(program)))
  const isPythonEnvironment = existsSync(join(prefix, 'pyvenv.cfg'))
  return [program, ...(packages ? [packages] : []), ...(isPythonEnvironment ? [prefix] : [])]
}
