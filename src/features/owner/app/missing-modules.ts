import * as z from 'zod'
import { SECOND_MS, sleep } from '../../../base/async/clock.ts'
import type { Connection } from '../../../base/store/home.ts'
import { hasCode } from '../../../base/values/errors.ts'
import { isObject } from '../../../base/values/json.ts'
import type { Core } from '../../../core/gate/core.ts'
import { noParams } from '../../../core/gate/meta.ts'
import type { ModuleBus } from '../../../networks/logos/bus.ts'

const REJOIN_WITHIN_MS = 10 * SECOND_MS
const REJOIN_POLL_MS = 100

/** A host lets no module load another, so the app has to tell the person which ones to load. */
export function addMissingModules(core: Core, connection: Connection, bus: ModuleBus): void {
  const standaloneNodes = { delivery_module: connection.messagingUrl, storage_module: connection.storageUrl }
  const needed = Object.entries(standaloneNodes).flatMap(([name, url]) => (core.network === 'local' || url ? [] : name))

  let lackedMessaging = false

  async function isMissing(name: string): Promise<boolean> {
    try {
      await bus.methods(name)
      return false
    } catch (error) {
      // Any other failure, such as a time-out, comes from a module that is there.
      return hasCode(error, 'unavailable')
    }
  }

  core.skills.add({
    name: 'device.missing_modules',
    description: "Lists the modules that this device's network needs and that the host has not loaded.",
    effect: 'read',
    input: noParams,
    output: () => z.array(z.string()),
    async run(_, { signal }) {
      const answers = await Promise.all(needed.map(isMissing))
      const missing = needed.filter((_, index) => answers[index])
      const lacksMessaging = missing.includes('delivery_module')
      if (lackedMessaging && !lacksMessaging) await rejoined(core, signal)
      lackedMessaging = lacksMessaging
      return missing
    },
  })
}

/** The channel tries a missing module again only every few seconds, and until then fails calls as if it were missing. */
async function rejoined({ clock, status }: Core, signal: AbortSignal): Promise<void> {
  const isStarted = (): boolean =>
    status.map((fields) => fields().messaging).some((messaging) => isObject(messaging) && messaging.started === true)
  const endMs = clock.elapsedMs() + REJOIN_WITHIN_MS
  while (!isStarted() && clock.elapsedMs() < endMs) await sleep(clock, REJOIN_POLL_MS, signal)
}
