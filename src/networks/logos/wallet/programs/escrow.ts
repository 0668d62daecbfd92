import type { DepositName, Escrow } from '../../../escrow.ts'
import { parseId } from '../ids.ts'
import { type Profile, releaseOf } from '../port.ts'
import type { LezAction } from '../rail/action.ts'
import type { Sequencer } from '../sequencer.ts'
import { decodeDeposit, depositAccount, depositsOpenedIn, encodeCall, TESTNET_ESCROW } from './escrow-layout.ts'

/** More than the largest call takes. */
const CALL_BYTES = 1024
const BLOCKS_A_SEARCH = 1000

/** The agent signs with its signer, and is paid in the public account that anyone may pay. */
export function lezEscrow(sequencer: Sequencer, profile: () => Profile): Escrow {
  return {
    knownProgram: parseId(TESTNET_ESCROW),
    ownAccounts() {
      const own = profile()
      // The program reads Borsh, which a chain that takes its instructions in words does not carry.
      return releaseOf(own).wordBytes === 1 ? { signer: own.signer, payout: own.deposit } : undefined
    },
    accountOf: depositAccount,
    async read(name) {
      const head = await sequencer.header(await sequencer.height())
      const { data } = await sequencer.account(depositAccount(name))
      return { deposit: decodeDeposit(data[name.program] ?? ''), chainTimeMs: head?.timeMs ?? 0 }
    },
    action(name, call): LezAction {
      const postcondition = { account: depositAccount(name), path: 'data', is: 'changed' } as const
      return { kind: 'call', program: name.program, ...encodeCall(name, call), postcondition }
    },
    payBack: ({ refundTo }): LezAction => ({ kind: 'public', account: refundTo }),
    async maxFee() {
      const { programFee } = releaseOf(profile())
      return programFee === 'none' ? 0n : programFee(sequencer, 1, CALL_BYTES)
    },
    async search(program, firstBlock) {
      const height = await sequencer.height()
      const lastBlock = Math.min(height, firstBlock + BLOCKS_A_SEARCH - 1)
      const found: DepositName[] = []
      for await (const block of sequencer.blocksBackwards(firstBlock, lastBlock)) {
        found.push(...depositsOpenedIn(block, program, profile().deposit))
      }
      return { found, nextBlock: lastBlock + 1, isAtEnd: lastBlock === height }
    },
  }
}
