import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { systemClock } from '../../src/base/async/clock.ts'
import { Identity, newPhrase } from '../../src/base/identity/identity.ts'
import type { Caller } from '../../src/base/values/caller.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { signApproval } from '../../src/core/gate/approval-terms.ts'
import { describeCall } from '../../src/core/gate/call-words.ts'
import { type Core, type CoreOptions, createCore, stopCore } from '../../src/core/gate/core.ts'
import { addMetaSkills } from '../../src/core/gate/meta.ts'

export const operator: Caller = { kind: 'operator', door: 'library' }

/** A folder that is removed when the test ends. */
export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'la-'))
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }))
  return dir
}

export const newIdentity = () => new Identity(newPhrase())

/** A core with the meta skills. Wire what the test needs, then call `startCore`. */
export function testCore(options: Partial<CoreOptions> = {}) {
  const core = createCore({
    network: 'local',
    clock: systemClock,
    log: silentLog,
    ...options,
    home: options.home ?? tempDir(),
    identity: options.identity ?? newIdentity(),
  })
  addMetaSkills(core)
  onTestFinished(() => stopCore(core))
  return core
}

/** Ends a core as a kill would: writes that are not committed are lost. Returns a new core on the same home. */
export async function crashAndReopen(core: Core) {
  core.store.abandon()
  await core.background.stop()
  return testCore({ home: core.home, identity: core.identity, clock: core.clock })
}

/** Gives the core an owner who can approve directly, without messaging. */
export function withOwner(core: Core, identity = newIdentity()) {
  core.config.owner.set(identity.address)
  const caller: Caller = { kind: 'owner', address: identity.address }
  const approve = (id: string, agent = core) =>
    agent.approvals.approve(id, signApproval(identity, agent.identity.address, agent.approvals.find(id).approval))
  return { identity, caller, approve }
}

/** What the owner would read about a call that is held. */
export function wordsFor(skills, name, params) {
  const skill = skills.get(name)
  return describeCall(skill, params, skill.input.safeParse(params).data)
}
