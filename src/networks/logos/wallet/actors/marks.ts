// LEZ v0.4 has no identifier or memo for a payment. But a transaction may list evidence for any accounts, which the chain
// only gathers into a set (`evidence` in lee/state_machine/src/validated_state_diff/mod.rs). So each of the agent's spends
// ends that list with a program and a seed that name nothing, and are its mark. The payee matches an invoice by the mark,
// and a restored payer finds by it what it has paid.
import { createHmac } from 'node:crypto'
import { fromHex, type Id, sha256, ZERO_ID } from '../ids.ts'
import { type Call, type Evidence, transferIn } from './transaction.ts'

/** A payment of an invoice has a `seal`. Any other spend has zeros there. */
export type Mark = { label: Id; seal: Id }

/** Whoever sees a payment on its way cannot pay the same invoice first, since the seal is for one payer. */
export function sealOf(secret: Id, payer: Id): Id {
  return createHmac('sha256', fromHex(secret)).update(fromHex(payer)).digest('hex')
}

export function markEvidence({ label, seal }: Mark): Evidence {
  return { program: label, seed: seal }
}

export function markIn({ evidence }: Call): Mark | undefined {
  const last = evidence.at(-1)
  return last && 'seed' in last ? { label: last.program, seal: last.seed } : undefined
}

/** Labels are public, so a label that is used for another payee, or without a seal, is another reference. */
export function referenceOf(payee: Id, label: Id, isSealed: boolean): Id {
  return sha256(fromHex(payee + label), isSealed ? 'sealed' : 'open')
}

/** Follows from the spend's key alone, so no payee can be paid twice by naming another account or invoice. */
export function spendLabelIn(call: Call): Id | undefined {
  const entry = call.evidence.at(transferIn(call) ? -2 : -1)
  return entry && 'seed' in entry ? entry.program : undefined
}

/** A call that pays nobody is named by the account that it goes to. */
export function referenceIn(call: Call): Id | undefined {
  const mark = markIn(call)
  return mark && referenceOf(transferIn(call)?.to ?? call.root.account, mark.label, mark.seal !== ZERO_ID)
}
