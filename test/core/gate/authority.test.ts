import { describe, expect, it } from 'vitest'
import { type Caller, callerSchema, describeCaller } from '../../../src/base/values/caller.ts'
import { isOutsider, keyScopeOf, speaksForOwner, tenantOf } from '../../../src/core/gate/authority.ts'
import { confinePath } from '../../../src/core/gate/paths.ts'
import { testCore } from '../../support/core.ts'

describe('a delegate that works for a peer', () => {
  const model: Caller = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: false }
  const hired: Caller = { ...model, actsFor: 'logos1buyer', taintSource: 'a task' }

  it("has that peer's files and keys, and nothing of the owner's", () => {
    const answers = (caller) => [tenantOf(caller), keyScopeOf(caller), isOutsider(caller), speaksForOwner(caller)]
    expect(answers(hired)).toEqual(['logos1buyer', ['logos1buyer'], true, false])
    expect(answers(model)).toEqual([undefined, ['model', 'chat'], false, true])
    expect(() => tenantOf({ ...model, actsFor: 'anonymous:1' })).toThrow('The vault is closed')
  })

  it('names no path', async () => {
    const confine = (caller) => confinePath(testCore(), { caller, handedPaths: [] }, 'notes.txt')
    await expect(confine(hired)).rejects.toThrow('A peer cannot name a path.')
    await expect(confine(model)).resolves.toMatch(/files\/notes\.txt$/)
  })

  it('is still that after it was stored, and the owner is told so', () => {
    expect(callerSchema.parse(JSON.parse(JSON.stringify(hired)))).toEqual(hired)
    expect(describeCaller(hired)).toBe('the model (chat) working for a peer (logos1buyer)')
  })
})
