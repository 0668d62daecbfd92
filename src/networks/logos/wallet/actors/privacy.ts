// Why this rail is public. lez_core 0.6 (src/lez_core_module.h of logos-execution-zone-module) wraps neither call of
// lez/core_ffi/src/wallet/pending.rs, so it cannot list or collect one of the messages in which shielded payments wait.
// Its sends take no nonce, so one that is repeated after a lost reply can pay twice. It pays only a key pair's one account.
import { AgentError } from '../../../../base/values/errors.ts'

const CAUSE =
  'On LEZ v0.4 the agent cannot pay or be paid privately: lez_core 0.6 cannot list the shielded payments that wait for ' +
  'it, or keep a repeated one from paying twice.'

export function notAllowedError(): AgentError {
  const offer = 'Public payments work, and show both accounts and the amount to anyone.'
  return new AgentError('forbidden', `${CAUSE} ${offer} Its owner can allow them by setting public_payments to true.`)
}

export function shieldedPayeeError(): AgentError {
  return new AgentError('unsupported', `${CAUSE} Pay in public instead: give an agent's address, or Public/<id>.`)
}
