import { AgentError } from '../../../../base/values/errors.ts'
import type { JsonObject } from '../../../../base/values/json.ts'
import type { ProgramCall, Programs } from '../../../programs.ts'
import type { Action } from '../../../rail.ts'
import { type Id, parseId, programAccountId, publicName, toHex } from '../ids.ts'
import { stateOf } from '../programs/effects.ts'
import { assertIsBinary, resolveCall, seedIn } from '../programs/lez-programs.ts'
import { commitmentFor } from '../programs/notary.ts'
import { codeIn, GAS_LIMIT } from '../releases/0.5.ts'
import { type ActorAction, actionSchema } from './action.ts'
import { deploymentSize } from './deployment.ts'
import { feeFor, feeWithRoom, TRANSFER } from './fees.ts'
import type { Parts } from './parts.ts'
import { NATIVE_TOKEN, PROGRAM_LOADER } from './transaction.ts'

/** An account of a call takes two actors, and perhaps its evidence. */
const ACCOUNT_BYTES = 195

const invalid = (message: string): AgentError => new AgentError('invalid_argument', message)

/**
 * Programs on LEZ v0.4. A call is a message to the program's actor in the first of its accounts. `older` is the port of
 * the earlier releases, which reads instructions and receipts alike.
 */
export function actorPrograms(parts: Parts, older: Programs): Programs {
  const { books, sequencer } = parts

  function resolveAccount(text: string, program: Id | undefined): Id {
    if (/^\s*self\s*$/i.test(text)) return parts.signer.id
    if (/^\s*self:/i.test(text)) throw invalid('On this chain every program can use "self", so it takes no number.')
    const seed = seedIn(text, program)
    return seed && program ? programAccountId(program, seed) : parseId(text)
  }

  function call(given: ProgramCall): { action: ActorAction; terms: JsonObject } {
    const { program } = given
    // A signature for either of these would reach past what the call may spend.
    if (program === NATIVE_TOKEN || program === PROGRAM_LOADER) {
      throw invalid('That program is part of the chain. Use wallet.send or program.deploy.')
    }
    const { terms, ...resolved } = resolveCall(given, {
      resolveAccount,
      wordBytes: 1,
      signer: parts.signer.id,
      barred: [parts.purse.id],
    })
    const seeds = given.accounts.flatMap((account) => seedIn(account, program)?.toString('hex') ?? [])
    return { action: actionSchema.parse({ kind: 'call', ...resolved, seeds }), terms }
  }

  async function maxFee(given: Action): Promise<bigint> {
    const [cursor, action] = [books.latest(), actionSchema.parse(given)]
    const move = feeWithRoom(cursor, TRANSFER)
    // A deployment burns little of the gas that each of its transactions may, which leaves the later ones room.
    if (action.kind === 'deploy') return move + feeFor(cursor, deploymentSize(action.code))
    if (action.kind !== 'call') throw new Error('Only a call or a deployment has a program fee.')
    const bytes = TRANSFER.bytes + action.accounts.length * ACCOUNT_BYTES + action.instruction.length / 2
    return move + feeWithRoom(cursor, { gas: BigInt(GAS_LIMIT), bytes })
  }

  return {
    ...older,
    notary: {
      ...older.notary,
      stamp(digest, salt) {
        const action: ActorAction = { kind: 'stamp', label: commitmentFor(digest, salt) }
        return { action, amount: 0n, claim: { version: 2, digest, salt } }
      },
    },
    // The escrow program is written for LEZ v0.3, whose programs this chain cannot run.
    escrow: { ...older.escrow, ownAccounts: () => undefined },
    // The chain lists its programs by their images, and a call needs the account at which one is deployed.
    resolveProgram: async (text) => parseId(text),
    resolveAccount,
    read: async (id, program) => ({ account: publicName(id), state: stateOf(await sequencer.account(id), program) }),
    call,
    deployment(binary): ActorAction {
      assertIsBinary(binary)
      return { kind: 'deploy', code: toHex(codeIn(binary)) }
    },
    maxFee,
  }
}
