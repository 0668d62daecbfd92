import type { Action, Failure } from '../../../rail.ts'
import type { TokenRail } from '../../../tokens.ts'
import { publicName } from '../ids.ts'
import type { Profile } from '../port.ts'
import { actionSchema } from '../rail/action.ts'
import type { Sequencer } from '../sequencer.ts'
import { holdingIn } from './layout.ts'

export type CallGuard = (action: Action) => Promise<Failure | undefined>

/**
 * A program can move whatever its signers hold, and mint whatever they define. So an account of ours that holds or
 * defines a listed token signs only a call of the token program whose other account is the agent's own holding.
 */
export async function refusalOfCall(
  given: Action,
  { sequencer, profile, rails }: { sequencer: Sequencer; profile: Profile; rails: readonly TokenRail[] },
): Promise<Failure | undefined> {
  if (rails.length === 0) return undefined
  const call = actionSchema.parse(given)
  if (call.kind !== 'call') return undefined
  const { token: program } = await sequencer.programs()
  if (!program) return undefined
  for (const signer of call.accounts.filter((account) => profile.claimable.includes(account))) {
    const definition = holdingIn(await sequencer.account(signer), program)?.definition ?? signer
    const rail = rails.find(({ token }) => token.definition === definition)
    if (rail && !rail.isReady())
      return { code: 'unavailable', message: `${rail.asset} has not been read yet. See \`agent doctor\`.` }
    if (!rail || (call.program === program && call.accounts.join() === [signer, rail.holding].join())) continue
    const message =
      `self:${profile.claimable.indexOf(signer)} holds or defines ${rail.asset}, which a call could move past its limits. ` +
      `Transfer or mint it to the agent's holding, ${publicName(rail.holding)}, and pay with token.send.`
    return { code: 'forbidden', message }
  }
  return undefined
}
