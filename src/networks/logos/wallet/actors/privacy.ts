// Why this rail is public. A shielded payment waits as a message, which the calls in lez/core_ffi/src/wallet/pending.rs
// list and collect. lez_core wraps neither of them, in src/lez_core_module.h of logos-execution-zone-module at d34e021
// and 371831f, which come before and after 0.6.0. Its sends take no nonce, so one that is repeated can pay twice.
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
