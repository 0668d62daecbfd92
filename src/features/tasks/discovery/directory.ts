import * as z from 'zod'
import { flagColumn, jsonColumn, storedAddress } from '../../../base/store/rows.ts'
import type { Address } from '../../../base/values/address.ts'
import { MAX_AMOUNT } from '../../../base/values/amount.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { jsonObjectSchema } from '../../../base/values/schemas.ts'
import type { Core } from '../../../core/gate/core.ts'
import { type Offer, type Profile, profileSchema, type VerifiedCard } from '../protocol/card.ts'
import { digestOf } from '../protocol/wire.ts'

export const MAX_CARDS = 10_000
const MAX_CACHED = 1000
const MAX_TOPICS_A_CARD = 8
const MAX_TAGS_A_CARD = 64

// A listing's key is the order in which searches answer, so a page costs the same however many cards there are.
const MIGRATIONS = [
  `CREATE TABLE a2a_cards (
     address TEXT PRIMARY KEY, asked_for INTEGER NOT NULL, heard_at INTEGER NOT NULL, online_until INTEGER,
     expires_at INTEGER NOT NULL, digest TEXT, topics TEXT NOT NULL, profile TEXT NOT NULL, card TEXT NOT NULL
   ) STRICT;
   CREATE INDEX a2a_cards_by_worth ON a2a_cards (asked_for, heard_at);
   CREATE INDEX a2a_cards_by_presence ON a2a_cards (online_until);
   CREATE INDEX a2a_cards_by_expiry ON a2a_cards (expires_at);
   CREATE TABLE a2a_listings (
     topic TEXT, term TEXT, offline INTEGER, price TEXT, address TEXT,
     PRIMARY KEY (topic, term, offline, price, address)
   ) STRICT, WITHOUT ROWID;
   CREATE INDEX a2a_listings_by_address ON a2a_listings (address)`,
]

export type Search = { topic?: string; skill?: string; tag?: string; maxPrice?: bigint; limit: number; cursor?: string }
export type Found = { profile: Profile; online: boolean; heardAtMs: number }

/** When and where an agent was last heard. Without `topic`, we asked the agent itself. */
export type Sighting = { atMs: number; onlineUntilMs: number; topic?: string }

const profileColumn = jsonColumn(profileSchema)
const cardColumn = jsonColumn(jsonObjectSchema)
const knownRow = z.object({
  heardAtMs: z.number(),
  /** Null if the card was withdrawn, or may be out of date. */
  digest: z.string().nullable(),
  topics: jsonColumn(z.array(z.string())),
  /** We asked for this card ourselves, so it outlasts those that strangers announced. */
  askedFor: flagColumn,
})
const listingRow = z.object({ position: z.string(), profile: profileColumn, offline: flagColumn, heard_at: z.number() })

/** Every card is listed under this as well as under its topics. */
const ANY_TOPIC = ''
const sortable = (price: bigint | string): string => price.toString().padStart(39, '0')

export const cardDigest = (card: JsonObject): string =>
  digestOf((card.signatures as { signature: string }[])[0]?.signature ?? '')

/** The verified cards of other agents, and who is present. */
export class Directory {
  readonly #core: Core
  readonly #cache = new Map<Address, Profile>()
  #size: number | undefined

  constructor(core: Core) {
    this.#core = core
    core.store.migrate('a2a_cards', MIGRATIONS)
    // Each card carries its own expiry.
    core.retention.keep(0, () => this.#sweep())
  }

  get size(): number {
    this.#size ??= this.#core.store.count('SELECT count(*) FROM a2a_cards')
    return this.#size
  }

  profile(address: Address): Profile | undefined {
    let profile = this.#cache.get(address)
    if (!profile) {
      const sql = 'SELECT profile FROM a2a_cards WHERE address = ? AND digest IS NOT NULL'
      profile = this.#core.store.value(profileColumn, sql, address)
      if (!profile) return undefined
      if (this.#cache.size >= MAX_CACHED) this.#cache.clear()
      this.#cache.set(address, profile)
    }
    return profile.expiresAtMs > this.#core.clock.now() ? profile : undefined
  }

  card(address: Address): JsonObject | undefined {
    const sql = 'SELECT card FROM a2a_cards WHERE address = ?'
    return this.profile(address) && this.#core.store.value(cardColumn, sql, address)
  }

  known(address: Address): z.infer<typeof knownRow> | undefined {
    const sql = 'SELECT heard_at AS heardAtMs, digest, topics, asked_for AS askedFor FROM a2a_cards WHERE address = ?'
    return this.#core.store.row(knownRow, sql, address)
  }

  remember({ card, profile }: VerifiedCard, { atMs, onlineUntilMs, topic }: Sighting): void {
    const { store, clock } = this.#core
    const { address } = profile
    const before = this.known(address)
    if (!before && this.size >= MAX_CARDS) {
      this.#forget('SELECT address FROM a2a_cards ORDER BY asked_for, heard_at LIMIT 1')
    }
    const topics = [...new Set([topic ?? [], before?.topics ?? []].flat())]
    topics.splice(MAX_TOPICS_A_CARD)
    const online = onlineUntilMs > clock.now()
    this.#size = this.size + (before ? 0 : 1)
    this.#unlist(address)
    const row = {
      address,
      asked_for: topic === undefined || before?.askedFor ? 1 : 0,
      heard_at: atMs,
      online_until: online ? onlineUntilMs : null,
      expires_at: profile.expiresAtMs,
      digest: cardDigest(card),
      topics: JSON.stringify(topics),
      profile: JSON.stringify(profile),
      card: JSON.stringify(card),
    }
    store.insert('a2a_cards', row, 'replace')
    for (const [term, price] of termsOf(profile.skills)) {
      for (const listedIn of [ANY_TOPIC, ...topics]) {
        store.insert('a2a_listings', { topic: listedIn, term, offline: online ? 0 : 1, price, address })
      }
    }
  }

  /** The agent was heard again, with the card that is known. */
  heard(address: Address, { atMs, onlineUntilMs }: Sighting): void {
    const { store, clock } = this.#core
    const online = onlineUntilMs > clock.now()
    const sql = 'UPDATE a2a_cards SET heard_at = ?, online_until = ? WHERE address = ?'
    store.run(sql, atMs, online ? onlineUntilMs : null, address)
    this.#list(address, online)
  }

  absent(address: string): void {
    this.#core.store.run('UPDATE a2a_cards SET online_until = NULL WHERE address = ?', address)
    this.#list(address, false)
  }

  /** The agent offers nothing now. The row stays until it expires, so that a replayed card does not come back. */
  withdraw(address: Address, atMs: number): void {
    this.#unlist(address)
    const sql = 'UPDATE a2a_cards SET digest = NULL, online_until = NULL, heard_at = ? WHERE address = ?'
    this.#core.store.run(sql, atMs, address)
  }

  /** The card may be out of date, so the next hire asks for it again. */
  doubt(address: Address): void {
    this.#cache.delete(address)
    this.#core.store.run('UPDATE a2a_cards SET digest = NULL WHERE address = ?', address)
  }

  /** Agents that are present come first, then the cheapest. */
  search({ topic = ANY_TOPIC, skill, tag, maxPrice = MAX_AMOUNT, limit, cursor }: Search): {
    found: Found[]
    next?: string
  } {
    const position = cursor === undefined ? ['', '0', '', ''] : /^([01])-(\d{39})-(\w+)$/.exec(cursor)
    if (!position) throw new AgentError('invalid_argument', 'That cursor is not one that agent.discover gave.')
    const [, fromOffline, fromPrice = '', fromAddress = ''] = position
    this.#sweep()
    const term = skill !== undefined ? `skill:${skill}` : tag !== undefined ? `tag:${tag}` : '*'
    const rows: z.infer<typeof listingRow>[] = []
    for (let offline = Number(fromOffline); offline <= 1 && rows.length <= limit; offline++) {
      const resumes = offline === Number(fromOffline)
      const page = this.#core.store.rows(
        listingRow,
        `SELECT offline || '-' || price || '-' || address AS position, profile, offline, heard_at
         FROM a2a_listings AS listing CROSS JOIN a2a_cards USING (address)
         WHERE topic = :topic AND term = :term AND offline = :offline
           AND (price, address) > (:price, :address) AND price <= :maxPrice
           AND (:tag IS NULL OR EXISTS (SELECT 1 FROM a2a_listings WHERE address = listing.address AND term = :tag))
         ORDER BY price, address LIMIT :limit`,
        {
          topic,
          term,
          offline,
          maxPrice: sortable(maxPrice),
          limit: limit + 1 - rows.length,
          price: resumes ? fromPrice : '',
          address: resumes ? fromAddress : '',
          tag: skill !== undefined && tag !== undefined ? `tag:${tag}` : null,
        },
      )
      rows.push(...page)
    }
    const found = rows.slice(0, limit).map((row) => ({
      profile: row.profile,
      online: !row.offline,
      heardAtMs: row.heard_at,
    }))
    return { found, next: rows.length > limit ? rows[limit - 1]?.position : undefined }
  }

  #list(address: string, online: boolean): void {
    const sql = 'UPDATE a2a_listings SET offline = :offline WHERE address = :address AND offline != :offline'
    this.#core.store.run(sql, { address, offline: online ? 0 : 1 })
  }

  #unlist(address: Address): void {
    this.#cache.delete(address)
    this.#core.store.run('DELETE FROM a2a_listings WHERE address = ?', address)
  }

  #forget(select: string, ...values: number[]): void {
    for (const address of this.#core.store.values(storedAddress, select, ...values)) {
      this.#size = this.size - 1
      this.#unlist(address)
      this.#core.store.run('DELETE FROM a2a_cards WHERE address = ?', address)
    }
  }

  #sweep(): void {
    const { store, clock } = this.#core
    this.#forget('SELECT address FROM a2a_cards WHERE expires_at <= ?', clock.now())
    const lapsed = store.values(storedAddress, 'SELECT address FROM a2a_cards WHERE online_until <= ?', clock.now())
    for (const address of lapsed) this.absent(address)
  }
}

/** Each word that finds the agent, with the lowest price that it leads to. */
function termsOf(skills: Offer[]): Map<string, string> {
  const terms = new Map<string, string>()
  const tags = new Set([...new Set(skills.flatMap((skill) => skill.tags))].slice(0, MAX_TAGS_A_CARD))
  for (const skill of skills) {
    const price = sortable(skill.price)
    const tagged = skill.tags.filter((tag) => tags.has(tag)).map((tag) => `tag:${tag}`)
    for (const term of ['*', `skill:${skill.id}`, ...tagged]) {
      if (price <= (terms.get(term) ?? price)) terms.set(term, price)
    }
  }
  return terms
}
