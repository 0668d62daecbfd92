import { type Cancel, SECOND_MS } from '../../base/async/clock.ts'
import type { Caller } from '../../base/values/caller.ts'
import { parseWith } from '../../base/values/schemas.ts'
import { peerBehind } from '../../core/gate/authority.ts'
import type { LentFiles } from '../tasks/files/call-files.ts'
import { scriptLaunch } from './launch.ts'
import { scriptDescriptionSchema } from './messages.ts'
import type { Plugin, PluginEnvironment } from './plugin.ts'
import { findSandbox } from './sandbox/bubblewrap.ts'
import { digestOfSkill } from './skill-digest.ts'
import type { SkillFile } from './skill-files.ts'
import { SkillProcess } from './skill-process.ts'

/** A process takes calls for this long after its start, so that most calls do not wait for one. */
const KEEP_WARM_MS = 30 * SECOND_MS
const MAX_IDLE = 16

interface Worker {
  process: SkillProcess
  /** Of the file that it loaded. Missing if the file changed meanwhile. */
  sha256: string | undefined
  expiresMs: number
  /** How often the skill had been renewed when it started. */
  renewals: number
  /** Whom it has served: a peer's address, or '' for this agent's own side. It keeps what it saw, so it serves no other. */
  party?: string
  cancelExpiry?: Cancel
}

/** A skill written as an ES module. */
export async function loadScript(environment: PluginEnvironment, file: SkillFile): Promise<Plugin> {
  const { core, logs } = environment
  const idle = new Set<Worker>()
  let renewals = 0
  let closed = false

  const contentNow = (): Promise<string | undefined> => digestOfSkill(file).catch(() => undefined)
  const start = async (network: boolean, lent?: LentFiles): Promise<Worker> => {
    const started = { renewals, expiresMs: core.clock.elapsedMs() + KEEP_WARM_MS }
    const launch = await scriptLaunch(environment, file, network, lent)
    const before = await contentNow()
    const print = (text: string): void => logs.write(file.label, text)
    const process = new SkillProcess(launch, { clock: core.clock, limits: environment.limits(), print })
    await process.loaded
    return { ...started, process, sha256: before === (await contentNow()) ? before : undefined }
  }
  const leaveIdle = (worker: Worker): Worker => {
    idle.delete(worker)
    worker.cancelExpiry?.()
    return worker
  }
  const retire = (worker: Worker): void => leaveIdle(worker).process.kill()
  const rest = (worker: Worker): void => {
    const leftMs = worker.expiresMs - core.clock.elapsedMs()
    if (closed || core.background.signal.aborted || worker.renewals !== renewals || leftMs <= 0) {
      retire(worker)
      return
    }
    worker.cancelExpiry = core.background.after('idle skill', leftMs, () => retire(worker))
    idle.add(worker)
    for (const oldest of [...idle].slice(0, -MAX_IDLE)) retire(oldest)
  }
  const renew = (): void => {
    renewals++
    for (const worker of idle) retire(worker)
  }
  const close = (): void => {
    closed = true
    renew()
  }

  // Only running the file tells its name, so until then it is taken for one of the skills that are cut off.
  const loadsOffline = environment.offline().length > 0 && (await findSandbox()).works
  const first = await start(!loadsOffline)
  try {
    const { hasPrice, ...description } = parseWith(
      scriptDescriptionSchema,
      await first.process.loaded,
      'Its default export',
    )
    const { name } = description
    environment.cutOff.noteName(file.label, name)
    const hasNetwork = (): boolean => !environment.cutOff.has(file.label)
    if (hasNetwork() === loadsOffline) retire(first)
    else rest(first)
    const workerFor = async (caller: Caller): Promise<Worker> => {
      const party = peerBehind(caller) ?? ''
      const warm = [...idle].findLast((worker) => worker.process.alive && (worker.party ?? party) === party)
      const worker = warm ? leaveIdle(warm) : await start(hasNetwork())
      worker.party = party
      return worker
    }
    const price: Plugin['price'] = async (params, context, files) => {
      const worker = await workerFor(context.caller)
      return worker.process.price(params, context, files).finally(() => rest(worker))
    }
    const run: Plugin['run'] = async (params, context, lent) => {
      // A call with files has a process to itself, which is shown those files and ends with the call.
      const worker = await (lent ? start(hasNetwork(), lent) : workerFor(context.caller))
      const callAnother = environment.calls.from({ name, sha256: worker.sha256 }, context)
      const request = { type: 'run', files: lent?.files ?? [], outputFolder: lent?.outputFolder } as const
      return worker.process
        .run(params, context, callAnother, request)
        .finally(() => (lent ? worker.process.stop() : rest(worker)))
    }
    return {
      ...description,
      sha256: file.sha256,
      hasOwnProcess: true,
      run,
      price: hasPrice ? price : undefined,
      renew,
      close,
    }
  } catch (error) {
    retire(first)
    throw error
  }
}
