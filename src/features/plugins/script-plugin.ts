import { type Cancel, SECOND_MS } from '../../base/async/clock.ts'
import { parseWith } from '../../base/values/schemas.ts'
import { descriptionSchema } from './messages.ts'
import type { Plugin, PluginEnvironment } from './plugin.ts'
import { SkillProcess } from './skill-process.ts'

/** A process is kept this long after a call, so that the next call does not wait for a start. */
const KEEP_WARM_MS = 30 * SECOND_MS

/** A skill written as an ES module. */
export async function loadScript(environment: PluginEnvironment, file: string): Promise<Plugin> {
  const { core } = environment
  const idle: { process: SkillProcess; cancelExpiry: Cancel }[] = []
  let closed = false

  const rest = (process: SkillProcess): void => {
    if (closed || core.background.signal.aborted) process.kill()
    else idle.push({ process, cancelExpiry: core.background.after('idle skill', KEEP_WARM_MS, () => process.kill()) })
  }
  const take = (): SkillProcess => {
    for (let resting = idle.pop(); resting; resting = idle.pop()) {
      resting.cancelExpiry()
      if (resting.process.alive) return resting.process
    }
    return new SkillProcess(core, file, environment.limits())
  }
  const using = async <T>(work: (process: SkillProcess) => Promise<T>): Promise<T> => {
    const process = take()
    await process.loaded.catch((error: unknown) => {
      process.kill()
      throw error
    })
    return work(process).finally(() => rest(process))
  }
  const close = (): void => {
    closed = true
    for (const { process } of idle.splice(0)) process.kill()
  }

  try {
    const description = parseWith(descriptionSchema, await using((process) => process.loaded), 'Its default export')
    return {
      ...description,
      run: (params, context) =>
        using((process) => process.run(params, context, environment.callsFrom(description.name, context))),
      close,
    }
  } catch (error) {
    close()
    throw error
  }
}
