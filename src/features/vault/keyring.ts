import { createHmac, createSecretKey, type KeyObject, randomBytes, randomUUID } from 'node:crypto'
import type { Identity as AgeIdentity, Recipient } from 'age-encryption'
import * as z from 'zod'
import { jsonColumn, storedAddress } from '../../base/store/rows.ts'
import type { Cell } from '../../base/store/store.ts'
import type { Core } from '../../core/gate/core.ts'
import { ageRecipientFor, ageRecipientOf, spellAgeSecret } from './age-keys.ts'
import { openChunk, sealChunk } from './age-payload.ts'
import { folderSchema } from './catalogue.ts'

/**
 * What a file says about itself in its header, which only the holder of the recovery phrase can read. It is all that is
 * needed to put the file back in the index.
 */
const descriptionSchema = jsonColumn(
  z.object({
    label: z.string(),
    party: z.string(),
    storedAtMs: z.number(),
    era: z.string(),
    key: z.string(),
    folder: folderSchema.optional(),
    isPack: z.boolean().optional(),
  }),
)
export type FileDescription = z.infer<typeof descriptionSchema>

/** An era is the time for which the agent has one owner. Each has a random id, from which its key derives. */
const erasSchema = z.object({ owner: storedAddress.nullable(), current: z.string(), earlier: z.array(z.string()) })
type Eras = z.infer<typeof erasSchema>

const STANZA = 'logos-agent/note'
const NONCE_BYTES = 12
/** Descriptions are padded to a multiple of this, to hide how long a label is. */
const DESCRIPTION_STEP_BYTES = 256
const NAME = /^([0-9a-f]{24})[0-9a-f]{16}\.age$/

/**
 * The vault's keys, all from the recovery phrase. A file's header opens in three ways: by the description, for the agent;
 * by the owner's key; and by the key of its era, which later owners are given and earlier ones never see.
 */
export class Keyring {
  readonly #core: Core
  readonly #eras: Cell<Eras>
  readonly #descriptionKey: KeyObject
  readonly #nameKey: Buffer
  #readers: { era: string; keys: string[] } | undefined

  constructor(core: Core) {
    this.#core = core
    this.#eras = core.store.cell('vault.eras', erasSchema)
    this.#descriptionKey = createSecretKey(core.identity.derive('vault/notes'))
    this.#nameKey = core.identity.derive('vault/names')
  }

  /** A public file name that looks random, and that only this phrase recognises. */
  newName(): string {
    return this.#nameFrom(randomBytes(12).toString('hex'))
  }

  recognises(name: string): boolean {
    return name === this.#nameFrom(NAME.exec(name)?.[1] ?? '')
  }

  /** Who may open a file that is stored now. */
  readers(about: Omit<FileDescription, 'era' | 'key'>): (string | Recipient)[] {
    const { owner, current: era } = this.#currentEras()
    if (this.#readers?.era !== era) {
      this.#readers = { era, keys: [ageRecipientFor(this.#eraSecret(era)), ...(owner ? [ageRecipientOf(owner)] : [])] }
    }
    const wrapFileKey: Recipient['wrapFileKey'] = (fileKey) => {
      const description = Buffer.from(JSON.stringify({ ...about, era, key: Buffer.from(fileKey).toString('base64') }))
      const padded = Buffer.alloc(
        Math.ceil(description.length / DESCRIPTION_STEP_BYTES) * DESCRIPTION_STEP_BYTES,
        ' ',
      ).fill(description, 0, description.length)
      const nonce = randomBytes(NONCE_BYTES)
      return [{ args: [STANZA], body: Buffer.concat([nonce, ...sealChunk(this.#descriptionKey, nonce, padded)]) }]
    }
    return [...this.#readers.keys, { wrapFileKey }]
  }

  /** Opens any file that was stored under this phrase, and shows its description to `onDescription`. */
  opener(onDescription?: (description: FileDescription) => void): AgeIdentity {
    return {
      unwrapFileKey: (stanzas) => {
        const body = stanzas.find(({ args }) => args[0] === STANZA)?.body
        const plain = body && openChunk(this.#descriptionKey, body.subarray(0, NONCE_BYTES), body.subarray(NONCE_BYTES))
        if (!plain) return null
        const description = descriptionSchema.parse(plain.toString())
        onDescription?.(description)
        return Buffer.from(description.key, 'base64')
      },
    }
  }

  /** Learns of an era from a recovered file. */
  remember(era: string): void {
    const eras = this.#currentEras()
    if (era !== eras.current && !eras.earlier.includes(era))
      this.#eras.set({ ...eras, earlier: [...eras.earlier, era] })
  }

  /** The age keys that open what was stored before the present owner's time. */
  earlierSecrets(): string[] {
    const eras = this.#eras.get() ? this.#currentEras().earlier : []
    return eras.map((era) => spellAgeSecret(this.#eraSecret(era)))
  }

  #currentEras(): Eras {
    const owner = this.#core.config.owner.get()
    const known = this.#eras.get()
    if (known?.owner === owner) return known
    const eras = { owner, current: randomUUID(), earlier: known ? [...known.earlier, known.current] : [] }
    this.#eras.set(eras)
    return eras
  }

  #eraSecret(era: string): Buffer {
    return this.#core.identity.derive(`vault/era/${era}`)
  }

  #nameFrom(random: string): string {
    return `${random}${createHmac('sha256', this.#nameKey).update(random).digest('hex').slice(0, 16)}.age`
  }
}
