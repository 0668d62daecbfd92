// Making its tables is a third of an agent's first start, so the agents of a test begin with a database that has them.
// The agents that run as processes of their own still make theirs.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { vi } from 'vitest'
import { startAgent } from '../../src/agent/agent.ts'
import { systemClock as clock } from '../../src/base/async/clock.ts'
import { homeFiles } from '../../src/base/store/home.ts'
import { Store } from '../../src/base/store/store.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { LocalNetwork } from '../../src/networks/embedded/network.ts'

const BLANK = await makeBlankDatabase()

/** It has had the migrations of an agent with default settings, and nothing else. */
async function makeBlankDatabase() {
  const folder = mkdtempSync(join(tmpdir(), 'la-'))
  const local = new LocalNetwork({ dir: join(folder, 'network'), inMemory: true, clock })
  const migrate = vi.spyOn(Store.prototype, 'migrate')
  const agent = await startAgent({ home: join(folder, 'home'), local, clock, log: silentLog })
  const migrations = migrate.mock.calls.filter((_, index) => migrate.mock.contexts[index] === agent.core.store)
  migrate.mockRestore()
  await agent.stop()
  await local.close()

  const store = new Store(join(folder, 'blank.db'), clock)
  for (const [component, steps] of migrations) store.migrate(component, steps)
  store.close()
  const bytes = readFileSync(join(folder, 'blank.db'))
  rmSync(folder, { recursive: true })
  return bytes
}

/** Does nothing unless `home` is an empty folder. */
export function putBlankDatabase(home: string) {
  if (!existsSync(home) || readdirSync(home).length > 0) return
  writeFileSync(homeFiles(home).database, BLANK, { mode: 0o600 })
}
