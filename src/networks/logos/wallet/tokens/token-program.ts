import { restoredCell } from '../../../../base/store/restored.ts'
import type { TokenProgram } from '../../../tokens.ts'
import { parseId, publicName } from '../ids.ts'
import type { Profile } from '../port.ts'
import { type CallGuard, refusalOfCall } from './call-guard.ts'
import { hexIdSchema, type TokenRailOptions } from './parts.ts'
import { LezTokenRail } from './token-rail.ts'

type Parts = Omit<TokenRailOptions, 'restoration'> & { profile(): Profile; setGuard(guard: CallGuard): void }

export function lezTokenProgram({
  store,
  clock,
  identity,
  sequencer,
  inclusionWaitMs,
  ...wallet
}: Parts): TokenProgram {
  const restored = restoredCell(store)
  const options = { store, clock, identity, sequencer, inclusionWaitMs, restoration: () => restored.get()?.id }
  return {
    accountSchema: hexIdSchema,
    parseAccount: parseId,
    showAccount: publicName,
    railFor: (token) => new LezTokenRail(options, token),
    guardCalls: (listed) =>
      wallet.setGuard((action) => refusalOfCall(action, { sequencer, profile: wallet.profile(), rails: listed() })),
  }
}
