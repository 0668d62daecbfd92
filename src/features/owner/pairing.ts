import { timingSafeEqual } from 'node:crypto'
import { type Cancel, isoTime, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Channel } from '../../core/channel/channel.ts'
import { mayBeShownSecrets } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { noParams } from '../../core/gate/meta.ts'
import type { OwnerCalls } from './calls.ts'
import { FRAMES, pairFrame } from './frames.ts'
import { newPairingCode, rendezvousOf } from './pairing-code.ts'

export const CODE_LIFETIME_MS = 15 * MINUTE_MS
/** An observer can repeat the question, and must not use up the agent's messages that way. */
const ANSWER_GAP_MS = { local: SECOND_MS / 4, logos: 10 * SECOND_MS }

/** Lets whoever holds a one-time code become the owner of an agent that has none. */
export function addPairing(core: Core, channel: Channel, calls: OwnerCalls): void {
  const { clock, config, background } = core
  const offer = core.store.cell<{ code: string; expiresAtMs: number }>('owner.pairing')
  let stopListening: Cancel | undefined

  function close(): void {
    stopListening?.()
    stopListening = undefined
    offer.set(undefined)
  }

  function listen(): void {
    const current = offer.get()
    if (!current) return
    const { topic, question, answer } = rendezvousOf(current.code)
    let answeredMs = -Infinity
    const unsubscribe = channel.listen(topic, (payload) => {
      if (!question.equals(payload) || clock.elapsedMs() - answeredMs < ANSWER_GAP_MS[core.network]) return
      answeredMs = clock.elapsedMs()
      channel.broadcast(topic, answer(core.identity.address))
    })
    const cancelExpiry = background.after('pairing expiry', current.expiresAtMs - clock.now(), close)
    stopListening = () => {
      unsubscribe()
      cancelExpiry()
    }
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
    if (calls.isOwner(from.address)) return calls.answer(from, id, { ok: true, result: null }, true)
    const error = 'That pairing code is used up or has expired. Run `agent up` on the agent’s machine for a new one.'
    calls.refuse(from, id, { ok: false, code: 'expired', error })
  })

  core.skills.add({
    name: 'owner.pairing_code',
    description: 'Makes a one-time code with which a person becomes the owner of an agent that has none.',
    effect: 'settings',
    trustedResult: true,
    input: noParams,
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
