import { fromHex, type Id, sha256, toHex } from '../../logos/wallet/ids.ts'
import type { ReleaseName } from '../../logos/wallet/releases/releases.ts'

/** An account as one program sees it. `data` is that program's own, in hex. */
export type ProgramAccount = { readonly id: Id; readonly signed: boolean; balance: bigint; data: string }

/** The program's own id, and the time of the block that is being built. */
export interface ProgramContext {
  program: Id
  timeMs: number
  /** This chain makes no block while it is idle, so a program with a deadline asks for the one that shows it passed. */
  askForBlockAt(timeMs: number): void
}

/** Stands in for a RISC Zero guest: it changes `accounts` in place, or throws. */
export type Program = (
  accounts: ProgramAccount[],
  instruction: Buffer,
  release: ReleaseName,
  context: ProgramContext,
) => void

export const TRANSFER_PROGRAM = sha256('local/authenticated_transfer')
export const GOVERNANCE_PROGRAM = sha256('local/governance')

type Proposal = { title: string; yes: number; no: number; voters: Id[] }

/**
 * Accounts: the proposal, then a signer. Instructions: `0` proposes (title: string), `1` votes (approve: bool), once
 * for each signer. The proposal's data is JSON.
 */
export const governance: Program = ([account, signer], instruction, release) => {
  if (!account || !signer?.signed) throw new Error('expected a proposal and a signer')
  const tagBytes = release === '0.4' ? 4 : 1
  const variant = instruction.readUIntLE(0, tagBytes)
  const fields = instruction.subarray(tagBytes)
  let proposal = account.data === '' ? undefined : (JSON.parse(fromHex(account.data).toString()) as Proposal)
  if (variant === 0 && !proposal) {
    proposal = { title: fields.toString('utf8', 4, 4 + fields.readUInt32LE(0)), yes: 0, no: 0, voters: [] }
  } else if (variant === 1 && proposal && !proposal.voters.includes(signer.id)) {
    proposal[fields.readUIntLE(0, tagBytes) === 1 ? 'yes' : 'no'] += 1
    proposal.voters.push(signer.id)
  } else {
    throw new Error('not allowed')
  }
  account.data = toHex(Buffer.from(JSON.stringify(proposal)))
}

/** No binary runs here. Every deployed program keeps its last instruction in its first account instead. */
export const recorder: Program = ([account], instruction) => {
  if (!account) throw new Error('expected an account')
  account.data = toHex(instruction)
}
