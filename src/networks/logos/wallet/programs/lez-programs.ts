import * as z from 'zod'
import type { Store } from '../../../../base/store/store.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import type { JsonObject } from '../../../../base/values/json.ts'
import type { Field, Instruction, ProgramCall, Programs } from '../../../programs.ts'
import type { Action } from '../../../rail.ts'
import { fromHex, type Id, isHex, padded, parseId, programAccountId, publicName, toHex } from '../ids.ts'
import { type Profile, releaseOf } from '../port.ts'
import { actionSchema, type LezAction } from '../rail/action.ts'
import type { OwnKeys } from '../rail/own-keys.ts'
import type { Sequencer } from '../sequencer.ts'
import { flawOfBinary } from './binary.ts'
import { type Postcondition, stateOf } from './effects.ts'
import { lezEscrow } from './escrow.ts'
import { encodeField, encodeInstruction, parseInstruction } from './instruction.ts'
import { lezNotary } from './notary.ts'

/** More than what a transaction takes beside its instruction or binary, and than what each of its accounts takes. */
const ENVELOPE_BYTES = 512
const ACCOUNT_BYTES = 64

const invalid = (message: string): AgentError => new AgentError('invalid_argument', message)

type Parts = { store: Store; sequencer: Sequencer; ownKeys: OwnKeys; profile(): Profile }

export function lezPrograms({ store, sequencer, ownKeys, profile }: Parts): Programs {
  const tokenProgram = store.cell('wallet.token_program', z.string())

  async function resolveProgram(text: string): Promise<Id> {
    const name = text.trim().toLowerCase()
    const given = /^[a-z_]{1,30}$/.test(name) ? undefined : parseId(text)
    const programs = new Map(Object.entries(await sequencer.programs()))
    if (programs.get('token') !== tokenProgram.get()) tokenProgram.set(programs.get('token'))
    const id = given ?? programs.get(name)
    if (id) return id
    const listed = [...programs.keys()].join(', ')
    throw new AgentError('not_found', `The chain lists no program "${name}". It lists: ${listed}.`)
  }

  function ownAccount(number: string | undefined, program: Id | undefined): Id {
    const { signer, claimable } = profile()
    // The signer belongs to the transfer program, and the token program can use only accounts that it has claimed.
    if (number === undefined)
      return program !== undefined && program === tokenProgram.get() ? (claimable[0] ?? signer) : signer
    const id = /^\d+$/.test(number) ? claimable[Number(number)] : undefined
    if (id) return id
    if (claimable.length === 0) throw invalid('On this chain every program can use "self", so it takes no number.')
    throw invalid(`The agent's accounts for programs are self:0 to self:${claimable.length - 1}.`)
  }

  function assertFits(field: Field, name: string): void {
    const isName = field.type === 'account' && /^\s*(self\s*$|self:|seed:)/i.test(String(field.value))
    // Whether a value is of its type does not depend on the size of a word.
    if (!isName) encodeField(field, 1, name)
  }

  function deployment(binary: Buffer): LezAction {
    assertIsBinary(binary)
    return { kind: 'deploy', binary: toHex(binary) }
  }

  function resolveAccount(text: string, program: Id | undefined): Id {
    const own = /^self(?::\s*(.*))?$/is.exec(text.trim())
    if (own) return ownAccount(own[1], program)
    const seed = seedIn(text, program)
    return seed && program ? programAccountId(program, seed) : parseId(text)
  }

  function call(given: ProgramCall): { action: LezAction; terms: JsonObject } {
    const own = profile()
    const { wordBytes } = releaseOf(own)
    const { terms, ...resolved } = resolveCall(given, {
      resolveAccount,
      wordBytes,
      signer: own.signer,
      barred: [own.feePayer, own.deposit],
    })
    return { action: { kind: 'call', ...resolved }, terms }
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
    notary: lezNotary(sequencer, profile, ownKeys),
    escrow: lezEscrow(sequencer, profile),
    parseId,
    resolveProgram,
    resolveAccount,
    read: async (id, program) => ({ account: publicName(id), state: stateOf(await sequencer.account(id), program) }),
    parseInstruction,
    assertFits,
    call,
    deployment,
    maxFee,
  }
}

export function assertIsBinary(binary: Buffer): void {
  const flaw = flawOfBinary(binary)
  if (flaw) throw invalid(`The file is ${flaw}. Give the .bin that \`cargo risczero build\` writes.`)
}

/** The seed, if the account is written as `seed:<text>`. */
export function seedIn(text: string, program: Id | undefined): Buffer | undefined {
  const seed = /^\s*seed:(.*)$/is.exec(text)?.[1]?.trim()
  if (seed === undefined) return undefined
  if (!program) throw invalid('A seed names an account of a program, so give program_id too.')
  if (Buffer.byteLength(seed) <= 32) return padded(seed)
  if (isHex(seed, 32)) return fromHex(seed)
  throw invalid('A seed is up to 32 bytes of text, or 64 hex digits.')
}

/** `barred` are the agent's accounts that no call may name. */
type Caller = Pick<Programs, 'resolveAccount'> & { wordBytes: 1 | 4; signer: Id; barred: Id[] }
type ResolvedCall = {
  program: Id
  accounts: Id[]
  instruction: string
  postcondition?: Postcondition
  terms: JsonObject
}

/** Checks a call, and turns its names into ids and its instruction into hex. */
export function resolveCall(given: ProgramCall, { resolveAccount, wordBytes, signer, barred }: Caller): ResolvedCall {
  const { program } = given
  const accounts = given.accounts.map((account) => resolveAccount(account, program))
  if (new Set(accounts).size < accounts.length) throw invalid('A call can name each account only once.')
  if (accounts.some((account) => barred.includes(account))) {
    throw invalid('Of the agent\'s own accounts, a call can name only its signer. Write "self".')
  }
  if (given.spend > 0n && !accounts.includes(signer))
    throw invalid('A call that spends needs "self" among its accounts.')
  const postcondition = postconditionOf(given, accounts)
  const withOwnIds = withIds(given.instruction, (account) => resolveAccount(account, program))
  const instruction = toHex(encodeInstruction(withOwnIds, wordBytes))
  const terms = { program_id: program, accounts: accounts.map(publicName), instruction }
  return { program, accounts, instruction, postcondition, terms }
}

/** A field of the type `account` takes the same names as the call's accounts do. */
function withIds(instruction: Instruction, idOf: (account: string) => Id): Instruction {
  if (Buffer.isBuffer(instruction)) return instruction
  const resolve = ({ type, value }: Field): Field =>
    type === 'account' && typeof value === 'string' ? { type, value: idOf(value) } : { type, value }
  return { ...instruction, fields: instruction.fields.map(resolve) }
}

function postconditionOf({ postcondition }: ProgramCall, accounts: Id[]): Postcondition | undefined {
  if (!postcondition) return undefined
  const account = accounts[postcondition.account]
  if (account) return { ...postcondition, account }
  throw invalid(`The postcondition's account is a place in the list, from 0 to ${accounts.length - 1}.`)
}
