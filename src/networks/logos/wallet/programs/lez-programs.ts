import { AgentError } from '../../../../base/values/errors.ts'
import type { JsonObject } from '../../../../base/values/json.ts'
import type { ProgramCall, Programs } from '../../../programs.ts'
import type { Action } from '../../../rail.ts'
import { fromHex, type Id, isHex, padded, parseId, programAccountId, publicName, toHex } from '../ids.ts'
import { type Profile, releaseOf } from '../port.ts'
import { actionSchema, type LezAction } from '../rail/action.ts'
import type { Sequencer } from '../sequencer.ts'
import { type Postcondition, stateOf } from './effects.ts'
import { encodeField, encodeInstruction, parseInstruction } from './instruction.ts'
import { lezNotary } from './notary.ts'

/** More than what a transaction takes beside its instruction or binary, and than what each of its accounts takes. */
const ENVELOPE_BYTES = 512
const ACCOUNT_BYTES = 64

const invalid = (message: string): AgentError => new AgentError('invalid_argument', message)

export function lezPrograms(sequencer: Sequencer, profile: () => Profile): Programs {
  async function resolveProgram(text: string): Promise<Id> {
    const name = text.trim().toLowerCase()
    if (!/^[a-z_]{1,30}$/.test(name)) return parseId(text)
    const programs = new Map(Object.entries(await sequencer.programs()))
    const id = programs.get(name)
    if (id) return id
    const listed = [...programs.keys()].join(', ')
    throw new AgentError('not_found', `The chain lists no program "${name}". It lists: ${listed}.`)
  }

  function resolveAccount(text: string, program: Id | undefined): Id {
    if (text.trim().toLowerCase() === 'self') return profile().signer
    const seed = /^\s*seed:(.*)$/is.exec(text)?.[1]?.trim()
    if (seed === undefined) return parseId(text)
    if (!program) throw invalid('A seed names an account of a program, so give program_id too.')
    if (Buffer.byteLength(seed) <= 32) return programAccountId(program, padded(seed))
    if (isHex(seed, 32)) return programAccountId(program, fromHex(seed))
    throw invalid('A seed is up to 32 bytes of text, or 64 hex digits.')
  }

  function call(given: ProgramCall): { action: LezAction; terms: JsonObject } {
    const { program } = given
    const own = profile()
    const accounts = given.accounts.map((account) => resolveAccount(account, program))
    if (new Set(accounts).size < accounts.length) throw invalid('A call can name each account only once.')
    if (accounts.includes(own.feePayer) || accounts.includes(own.deposit)) {
      throw invalid('Of the agent\'s own accounts, a call can name only its signer. Write "self".')
    }
    if (given.spend > 0n && !accounts.includes(own.signer)) {
      throw invalid('A call that spends needs "self" among its accounts.')
    }
    const postcondition = postconditionOf(given, accounts)
    const instruction = toHex(encodeInstruction(given.instruction, releaseOf(own).wordBytes))
    return {
      action: { kind: 'call', program, accounts, instruction, postcondition },
      terms: { program_id: program, accounts: accounts.map(publicName), instruction },
    }
  }

  async function maxFee(given: Action): Promise<bigint> {
    const { programFee, deployment } = releaseOf(profile())
    if (programFee === 'none') return 0n
    const action = actionSchema.parse(given)
    if (action.kind === 'call') {
      const bytes = ENVELOPE_BYTES + action.accounts.length * ACCOUNT_BYTES + action.instruction.length / 2
      return programFee(sequencer, 1, bytes)
    }
    if (action.kind !== 'deploy') throw new Error('Only a call or a deployment has a program fee.')
    const binary = fromHex(action.binary)
    // Each account that it fills takes a transaction.
    const transactions = Math.max(deployment.accounts(binary), 1)
    return programFee(sequencer, transactions, binary.length + transactions * ENVELOPE_BYTES)
  }

  return {
    notary: lezNotary(sequencer, profile),
    parseId,
    resolveProgram,
    resolveAccount,
    read: async (id, program) => ({ account: publicName(id), state: stateOf(await sequencer.account(id), program) }),
    parseInstruction,
    // Whether a value is of its type does not depend on the size of a word.
    assertFits: (field, name) => void encodeField(field, 1, name),
    call,
    deployment: (binary): LezAction => ({ kind: 'deploy', binary: toHex(binary) }),
    maxFee,
  }
}

function postconditionOf({ postcondition }: ProgramCall, accounts: Id[]): Postcondition | undefined {
  if (!postcondition) return undefined
  const account = accounts[postcondition.account]
  if (account) return { ...postcondition, account }
  throw invalid(`The postcondition's account is a place in the list, from 0 to ${accounts.length - 1}.`)
}
