import { hkdfSync, type KeyObject, sign } from 'node:crypto'
import { ed25519 } from '@noble/curves/ed25519.js'
import { generateMnemonic, mnemonicToEntropy, validateMnemonic } from '@scure/bip39'
import { wordlist } from '@scure/bip39/wordlists/english.js'
import { type Address, addressOf } from '../values/address.ts'
import { AgentError } from '../values/errors.ts'
import { privateKeyFrom, publicBytesOf, signedBytes } from './keys.ts'

const PHRASE_WORDS = 24

export function newPhrase(): string {
  return generateMnemonic(wordlist, 256)
}

/** Accepts a phrase as people write one down: any case, on several lines, with commas or numbers. */
export function parsePhrase(text: string): string {
  const words = text.toLowerCase().match(/\p{L}+/gu) ?? []
  const unknown = words.findIndex((word) => !wordlist.includes(word))
  const refuse = (problem: string): AgentError => new AgentError('invalid_argument', `The recovery phrase ${problem}.`)
  if (words.length !== PHRASE_WORDS) throw refuse(`has ${words.length} words, and needs ${PHRASE_WORDS}`)
  if (unknown >= 0) throw refuse(`has a mistake: word ${unknown + 1} is not in the BIP 39 English list`)
  const phrase = words.join(' ')
  if (!validateMnemonic(phrase, wordlist)) throw refuse('fails its checksum: a word is wrong or out of order')
  return phrase
}

/** Every key of an agent or a person, from one recovery phrase. Secrets sit behind methods, so none is ever logged. */
export class Identity {
  readonly address: Address
  readonly signingKey: KeyObject
  readonly #phrase: string
  readonly #entropy: Uint8Array

  constructor(phrase: string) {
    this.#phrase = parsePhrase(phrase)
    this.#entropy = mnemonicToEntropy(this.#phrase, wordlist)
    this.signingKey = privateKeyFrom('Ed25519', this.signingSecret())
    this.address = addressOf(publicBytesOf(this.signingKey))
  }

  phrase(): string {
    return this.#phrase
  }

  /** An independent secret for each label (HKDF-SHA-256). */
  derive(label: string, length = 32): Buffer {
    return Buffer.from(hkdfSync('sha256', this.#entropy, 'logos-agent/1', label, length))
  }

  signingSecret(): Buffer {
    return this.derive('signing')
  }

  /** The X25519 secret for `agreementKeyOf(address)`. */
  agreementSecret(): Uint8Array {
    return ed25519.utils.toMontgomerySecret(this.signingSecret())
  }

  sign(purpose: string, data: Uint8Array): Buffer {
    return sign(null, signedBytes(purpose, data), this.signingKey)
  }
}
