import { AgentError } from '../../../../base/values/errors.ts'
import { isObject, type Json, parseArguments } from '../../../../base/values/json.ts'
import type { Payee } from '../../../rail.ts'
import { isHex, parseId, publicName, VIEWING_KEY_BYTES } from '../ids.ts'

/** Reads `Public/<id>`, or shielded keys: as `NPK:VPK`, or as the JSON that wallets print. */
export function parsePayee(given: Json): Payee {
  if (isObject(given)) {
    return shielded(given.npk ?? given.nullifier_public_key, given.vpk ?? given.viewing_public_key)
  }
  const text = typeof given === 'string' ? given.trim() : ''
  if (text.startsWith('{')) return parsePayee(parseArguments(text))
  if (/^public\//i.test(text)) {
    const account = parseId(text)
    return { name: publicName(account), keys: { account } }
  }
  const [npk, vpk, ...rest] = text.split(/[\s:]+/)
  if (vpk !== undefined && rest.length === 0 && /^(0x)?[0-9a-f]+$/i.test(vpk)) return shielded(npk, vpk)
  // A bare id may be a private account's, and money sent to that as a public one is lost.
  const hint = /^private\//i.test(text) ? " A private account cannot be paid by its id: use its owner's keys." : ''
  throw new AgentError(
    'invalid_argument',
    `"${text.slice(0, 80)}" is not a recipient. Give an agent's address (logos1…), Public/<id>, or shielded keys as NPK:VPK.${hint}`,
  )
}

function shielded(...given: (Json | undefined)[]): Payee {
  const [npk, vpk] = given.map((key) => (typeof key === 'string' ? key.trim().toLowerCase().replace(/^0x/, '') : ''))
  if (isHex(npk, 32) && isHex(vpk, VIEWING_KEY_BYTES)) return { name: `Shielded/${npk}`, keys: { npk, vpk } }
  const sizes = `a nullifier key (npk) of 64 hex digits and a viewing key (vpk) of ${VIEWING_KEY_BYTES * 2}`
  throw new AgentError('invalid_argument', `Shielded keys are ${sizes}. Copy them again, whole.`)
}
