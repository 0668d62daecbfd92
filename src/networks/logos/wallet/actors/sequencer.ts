import * as z from 'zod'
import { type Id, toBase58 } from '../ids.ts'
import { accountFromStates, bytesSchema, type PublicAccount, Sequencer, wholeSchema } from '../sequencer.ts'

const accountSchema = z
  .object({ nonce: wholeSchema, data: z.object({ actor_states: z.record(z.string(), bytesSchema) }) })
  .transform(({ nonce, data }) => accountFromStates(nonce, data.actor_states))

/** Reads LEZ v0.4, whose methods are in lez/sequencer/service/rpc/src/lib.rs. */
export class ActorSequencer extends Sequencer {
  /** An account is not on the chain until it has been paid, or has signed. */
  async knownAccount(id: Id): Promise<PublicAccount | undefined> {
    return (await this.ask('getAccount', [toBase58(id)], accountSchema.nullable())) ?? undefined
  }

  override async account(id: Id): Promise<PublicAccount> {
    return (await this.knownAccount(id)) ?? { balance: 0n, nonce: 0n, data: {} }
  }
}
