import { hkdfSync, randomBytes } from 'node:crypto'
import { chacha20poly1305 } from '@noble/ciphers/chacha.js'
import { bech32m } from '@scure/base'
import { type Address, addressOf, signingKeyOf } from '../../base/values/address.ts'
import { AgentError } from '../../base/values/errors.ts'

const PREFIX = 'pair'
/** Five bits each, so 95 bits. With the checksum a code has 25 characters. */
const SECRET_CHARACTERS = 19
const CODE_CHARACTERS = 25

/** A code such as `7XK2M-QD9FA-…`: a random secret with a bech32m checksum. */
export function newPairingCode(): string {
  const words = [...randomBytes(SECRET_CHARACTERS)].map((byte) => byte % 32)
  return grouped(bech32m.encode(PREFIX, words).slice(PREFIX.length + 1))
}

/** Accepts any letter case and grouping, and the look-alikes that the alphabet leaves out. */
export function parsePairingCode(text: string): string {
  const characters = text
    .toLowerCase()
    .replace(/[\s\p{Pd}]/gu, '')
    .replace(/[1i]/g, 'l')
    .replaceAll('o', '0')
  if (characters.length === CODE_CHARACTERS && bech32m.decodeUnsafe(`${PREFIX}1${characters}`))
    return grouped(characters)
  const problem =
    characters.length === CODE_CHARACTERS ? 'a character is wrong' : `one has ${CODE_CHARACTERS} letters and digits`
  throw new AgentError('invalid_argument', `That is not a pairing code: ${problem}. \`agent up\` prints it.`)
}

function grouped(characters: string): string {
  return characters.toUpperCase().replace(/.{5}(?!$)/g, '$&-')
}

/**
 * How the holder of a code learns the agent's address: it publishes `question` on `topic`, and the agent publishes
 * `answer`. An observer learns neither the address nor the code, which travels only inside the channel afterwards.
 */
export function rendezvousOf(code: string) {
  const derive = (label: string, length: number): Buffer =>
    Buffer.from(hkdfSync('sha256', code, 'logos-agent/1/pairing', label, length))
  // The key seals one message, the agent's address, so the nonce can be fixed.
  const cipher = () => chacha20poly1305(derive('key', 32), new Uint8Array(12))
  return {
    topic: `/logos-agent/1/pair-${derive('topic', 8).toString('hex')}/proto`,
    question: derive('question', 16),
    answer: (agent: Address): Uint8Array => cipher().encrypt(signingKeyOf(agent)),
    read(payload: Uint8Array): Address | undefined {
      try {
        return addressOf(cipher().decrypt(payload))
      } catch {
        return undefined
      }
    },
  }
}
