import * as z from 'zod'
import { AgentError } from '../../../../base/values/errors.ts'
import { type Id, toBase58 } from '../ids.ts'
import type { ModuleRelease } from '../releases/releases.ts'
import { accountFromStates, bytesSchema, type PublicAccount, rpcCodeOf, Sequencer, wholeSchema } from '../sequencer.ts'

const NO_SUCH_METHOD = -32601

const accountSchema = z
  .object({ nonce: wholeSchema, data: z.object({ actor_states: z.record(z.string(), bytesSchema) }) })
  .transform(({ nonce, data }) => accountFromStates(nonce, data.actor_states))

/** Reads LEZ v0.4, whose methods are in lez/sequencer/service/rpc/src/lib.rs. */
export class ActorSequencer extends Sequencer {
  /** The release candidates of v0.4 have other keys and blocks, and lack `getSequencerStatus`. */
  override async assertFits(release: ModuleRelease): Promise<void> {
    await super.assertFits(release)
    const { state } = await this.ask('getSequencerStatus', [], z.object({ state: z.string() })).catch(
      (error: unknown) => {
        if (rpcCodeOf(error) !== NO_SUCH_METHOD) throw error
        throw new AgentError(
          'unsupported',
          'The sequencer runs a release candidate of LEZ v0.4, and the agent needs v0.4.0.',
        )
      },
    )
    // One that is catching up lacks blocks, and must not be taken for a chain that was reset.
    if (state !== 'online') throw new AgentError('unavailable', 'The sequencer is still catching up with its chain.')
  }

  /** An account is not on the chain until it has been paid, or has signed. */
  async knownAccount(id: Id): Promise<PublicAccount | undefined> {
    return (await this.ask('getAccount', [toBase58(id)], accountSchema.nullable())) ?? undefined
  }

  override async account(id: Id): Promise<PublicAccount> {
    return (await this.knownAccount(id)) ?? { balance: 0n, nonce: 0n, data: {} }
  }
}
