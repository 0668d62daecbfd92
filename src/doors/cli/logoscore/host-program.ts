import { execFile } from 'node:child_process'
import { existsSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { promisify } from 'node:util'
import * as z from 'zod'
import { findProgram } from '../../../base/programs.ts'
import type { Connection } from '../../../base/store/home.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { oneLine } from '../../../base/values/text.ts'
import { HOST_COMMANDS, type HostName } from '../../module/host-commands.ts'
import { daemonFiles } from './logoscore.ts'

const VERSION_WAIT_MS = 20_000

const failureSchema = z.object({ message: z.string() })
const modulesSchema = z.array(z.object({ name: z.string(), status: z.string(), version: z.string().default('') }))

/** `logoscore`, or its successor `logosctl`, as the daemon of one home and as that daemon's client. */
export class HostProgram {
  readonly path: string
  readonly name: HostName
  readonly #files: ReturnType<typeof daemonFiles>
  /** Where the daemon is told to look for modules. */
  readonly #folders: string[]

  /** The program that the home names, or else whichever is on the path. It is asked which it is, as files get renamed. */
  static async find(home: string, { logoscore, modulesDir }: Connection): Promise<HostProgram> {
    const path = locate(logoscore ? [logoscore] : Object.keys(HOST_COMMANDS))
    const { stdout } = await promisify(execFile)(path, ['--version'], { timeout: VERSION_WAIT_MS }).catch((cause) => {
      throw new AgentError('unavailable', `${path} does not run: ${oneLine(messageOf(cause).trim())}`, { cause })
    })
    return new HostProgram(path, stdout.includes('logosctl') ? 'logosctl' : 'logoscore', home, modulesDir)
  }

  private constructor(path: string, name: HostName, home: string, modulesDir: string | undefined) {
    this.path = path
    this.name = name
    this.#files = daemonFiles(home)
    const stock = modulesDir || (name === 'logosctl' ? installedPackages() : undefined)
    this.#folders = [...(stock ? [stock] : []), this.#files.modules]
  }

  /** Looks where the daemon does, which is also beside the program. */
  hasModule(module: string): boolean {
    const folders = [...this.#folders, join(dirname(this.path), '../modules')]
    return folders.some((folder) => existsSync(join(folder, module, 'manifest.json')))
  }

  installAdvice(module: string): string {
    const byFolder = 'Give its parent folder to --modules-dir.'
    if (this.name === 'logoscore' || this.#folders[0] !== installedPackages()) return byFolder
    return `${byFolder} Or run \`logosctl daemon start --detach && logosctl package install ${module} -y && logosctl daemon stop\`.`
  }

  /** Prepares the daemon's configuration, and returns the arguments that run it in the foreground. */
  async daemonArguments(): Promise<string[]> {
    const session = ['--config-dir', this.#files.folder]
    if (this.name === 'logoscore') return [...session, '-D', ...this.#folders.flatMap((folder) => ['-m', folder])]
    // It reads YAML, of which JSON is a part. A log of its own would keep every message's payload.
    await writeFile(this.#files.settings, JSON.stringify({ modules_dirs: this.#folders, logging: { enabled: false } }))
    await this.#ask(['daemon', 'config', 'set', this.#files.settings])
    return [...session, 'daemon', 'start']
  }

  /** It does nothing to a module that is loaded, and reports success as soon as the module's process exists. */
  async load(module: string): Promise<void> {
    await this.#ask([...HOST_COMMANDS[this.name].load, module])
  }

  async unload(module: string): Promise<void> {
    await this.#ask([...HOST_COMMANDS[this.name].unload, module])
  }

  /** The version of each module that is loaded. The list is also empty if the daemon does not answer. */
  async loadedModules(): Promise<Map<string, string>> {
    const modules = modulesSchema.parse(await this.#ask(HOST_COMMANDS[this.name].list))
    return new Map(modules.filter(({ status }) => status === 'loaded').map(({ name, version }) => [name, version]))
  }

  async call(module: string, method: string, ...args: string[]): Promise<unknown> {
    return z.object({ result: z.unknown() }).parse(await this.#ask(['call', module, method, ...args])).result
  }

  /** Runs a client command. It gets no time-out of ours, because killing a waiting client crashes the daemon. */
  #ask(args: readonly string[]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      execFile(this.path, ['--config-dir', this.#files.folder, '--json', ...args], (error, stdout, stderr) => {
        const answer = parseOrUndefined(stdout)
        if (!error && answer !== undefined) return resolve(answer)
        const reason = failureSchema.safeParse(answer).data?.message ?? (stderr.trim() || error?.message || 'no answer')
        const message = `${this.name} ${args.join(' ')} failed: ${oneLine(reason)} See ${this.#files.log}.`
        reject(new AgentError('unavailable', message))
      })
    })
  }
}

/** Where `logosctl package install` puts modules. */
function installedPackages(): string {
  return resolve(process.env.LOGOSCTL_CONFIG_DIR || join(homedir(), '.logosctl'), 'modules')
}

function locate(names: string[]): string {
  const found = names.map((name) => findProgram(name)).find((path) => path !== undefined)
  if (found) return found
  const advice = 'Install Logos Core, and give its program to --logoscore.'
  throw new AgentError('not_found', `${names.join(' or ')} was not found. ${advice}`)
}

function parseOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
