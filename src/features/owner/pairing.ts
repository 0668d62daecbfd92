import { timingSafeEqual } from 'node:crypto'
import * as z from 'zod'
import { type Cancel, isoTime, MINUTE_MS } from '../../base/async/clock.ts'
import { Throttle } from '../../base/async/throttle.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Channel } from '../../core/channel/channel.ts'
import { mayBeShownSecrets } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { noParams } from '../../core/gate/meta.ts'
import type { OwnerCalls } from './calls.ts'
import { FRAMES, pairFrame } from './frames.ts'
import { newPairingCode, rendezvousOf } from './pairing-code.ts'
import { pairingOutput } from './results.ts'

export const CODE_LIFETIME_MS = 15 * MINUTE_MS

/** Lets whoever holds a one-time code become the owner of an agent that has none. */
export function addPairing(core: Core, channel: Channel, calls: OwnerCalls): void {
  const { clock, config, background } = core
  const offer = core.store.cell('owner.pairing', z.object({ code: z.string(), expiresAtMs: z.number() }))
  const expiry = background.timer('pairing expiry', close)
  let stopListening: Cancel | undefined

  function close(): void {
    stopListening?.()
    stopListening = undefined
    expiry.clear()
    offer.set(undefined)
  }

  function listen(): void {
    const current = offer.get()
    if (!current) return
    const { topic, question, answer } = rendezvousOf(current.code)
    // An observer can repeat the question, and must not use up the agent's messages that way.
    const answers = new Throttle(clock, { burst: 1, intervalMs: core.timings.pairingAnswerGapMs })
    stopListening = channel.listen(topic, (payload) => {
      if (question.equals(payload) && answers.take()) channel.broadcast(topic, answer(core.identity.address))
    })
    expiry.set(current.expiresAtMs - clock.now())
  }

  function isOffered(code: string): boolean {
    const current = offer.get()
    if (!current || current.expiresAtMs <= clock.now()) return false
    const [given, wanted] = [Buffer.from(code), Buffer.from(current.code)]
    return given.length === wanted.length && timingSafeEqual(given, wanted)
  }

  background.onStart(listen)
  config.owner.changed.on(close)

  channel.handle(FRAMES.pair, pairFrame, ({ from, body: { id, code } }) => {
    if (isOffered(code) && from.address !== core.identity.address) config.owner.set(from.address)
    if (calls.isOwner(from.address)) return calls.answer(from, id, { ok: true, result: null }, { disposable: true })
    const error = 'That pairing code is used up or has expired. Run `agent up` on the agent’s machine for a new one.'
    calls.refuse(from, id, { ok: false, code: 'expired', error })
  })

  core.skills.add({
    name: 'owner.pairing_code',
    description: 'Makes a one-time code with which a person becomes the owner of an agent that has none.',
    effect: 'settings',
    // Once there is an owner it can only refuse, which is not worth asking the owner about.
    tightens: () => config.owner.get() !== null,
    trustedResult: true,
    input: noParams,
    output: pairingOutput,
    run(_, { caller }) {
      if (config.owner.get() !== null) {
        throw new AgentError('conflict', 'This agent has an owner, who can pass it on with `agent owner handover`.')
      }
      if (!mayBeShownSecrets(caller)) {
        throw new AgentError('forbidden', 'Only `agent up` and `agent call` can ask for a pairing code.')
      }
      close()
      const made = { code: newPairingCode(), expiresAtMs: clock.now() + CODE_LIFETIME_MS }
      offer.set(made)
      listen()
      return { code: made.code, expires_at: isoTime(made.expiresAtMs) }
    },
  })
}
