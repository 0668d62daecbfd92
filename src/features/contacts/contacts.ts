import * as z from 'zod'
import { looksLikeAddress, parseAddress } from '../../base/values/address.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { didYouMean } from '../../base/values/nearest.ts'
import { parsedBy } from '../../base/values/schemas.ts'
import { isOutsider, isPerson, setsAgentUp, speaksForOwner } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { noParams } from '../../core/gate/meta.ts'
import { labelOf } from '../../core/gate/names.ts'
import type { Skill } from '../../core/gate/skill.ts'
import type { DirectPayments } from '../../networks/rail.ts'
import { type Contact, ContactBook } from './contact-book.ts'
import { contactNameSchema } from './name.ts'
import { resolveParams, resolveSetting } from './resolve.ts'

/** Removed names count too. Only the owner's word adds one beyond this. */
export const MAX_CONTACTS = 1000

const contactSchema = () => z.object({ name: z.string(), address: z.string(), named_by: z.enum(['owner', 'operator']) })

/** Names for addresses: the `contacts.*` skills, and the book in which the gate looks a name up. */
export function addContacts(core: Core, direct: Pick<DirectPayments, 'parsePayee'>): void {
  const book = new ContactBook(core.store)
  core.names.book = {
    // Another agent's words are never looked up, or it could find out who the contacts are.
    mayName: (caller) => book.size > 0 && !isOutsider(caller),
    resolve: (skill, params) => resolve(core, book, skill, params),
    labelOf(address) {
      const contact = book.at(address)
      return contact && labelOf(contact)
    },
    list: () => book.all().map((contact) => `${labelOf(contact)} (${contact.address})`),
  }

  function parseTarget(given: string): string {
    const text = given.trim()
    if (looksLikeAddress(text)) return parseAddress(text)
    if (/^public\//i.test(text)) return direct.parsePayee(text).name
    if (/^0x[0-9a-f]{40}$/i.test(text)) return text
    throw new AgentError('invalid_argument', "Expected an agent's or a person's address (logos1…), Public/<id> or 0x….")
  }

  function existing(name: string): Contact {
    const contact = book.named(name)
    if (contact) return contact
    const names = book.all().map((known) => known.name)
    throw new AgentError('not_found', `No contact is named "${name}".${didYouMean(name, names)}`)
  }

  core.skills.add({
    name: 'contacts.add',
    description: 'Gives an address a name, which then works wherever an address does.',
    effect: 'settings',
    resumable: true,
    trustedResult: true,
    input: z.strictObject({
      name: contactNameSchema.describe('Such as Ada. Letter case makes no difference.'),
      address: z.string().transform(parsedBy(parseTarget)).describe('logos1…, Public/<id> or 0x….'),
    }),
    output: () => contactSchema().extend({ status: z.literal('added') }),
    loosens({ name, address }) {
      const rival = book.rivalOf(name, address)
      if (!rival) return undefined
      const held = `${rival.isRemoved ? 'was' : 'is'} the name of ${rival.address}`
      return `It gives the name ${name} to ${address}, and ${rival.name} ${held}.`
    },
    touchesOnlyOwn: (_, caller) => isPerson(caller) || speaksForOwner(caller),
    run({ name, address }, { caller, approved }) {
      const byOwner = approved || speaksForOwner(caller) || (core.config.owner.get() === null && setsAgentUp(caller))
      const before = book.named(name)
      if (!byOwner && !before && book.size >= MAX_CONTACTS) {
        throw new AgentError('limit_exceeded', `${MAX_CONTACTS} names have been given. Only the owner can add more.`)
      }
      const contact = before && !byOwner ? before : { name, address, byOwner, isRemoved: false }
      book.save(contact)
      return { status: 'added' as const, ...shown(contact) }
    },
  })

  core.skills.add({
    name: 'contacts.list',
    description: 'Lists the contacts, with their addresses.',
    effect: 'read',
    trustedResult: true,
    input: noParams,
    output: () => z.object({ contacts: z.array(contactSchema()) }),
    run(_, { caller }) {
      if (isOutsider(caller)) throw new AgentError('forbidden', 'An agent tells no other who its contacts are.')
      return { contacts: book.all().map(shown) }
    },
  })

  core.skills.add({
    name: 'contacts.remove',
    description: 'Removes a contact. Only the owner can give its name to another address afterwards.',
    effect: 'settings',
    trustedResult: true,
    input: z.strictObject({ name: contactNameSchema.describe("The contact's name.") }),
    output: () => z.object({ status: z.literal('removed'), name: z.string() }),
    touchesOnlyOwn: ({ name }, caller) => !existing(name).byOwner && isPerson(caller),
    run({ name }) {
      const contact = existing(name)
      book.save({ ...contact, isRemoved: true })
      return { status: 'removed' as const, name: contact.name }
    },
  })
}

function shown({ name, address, byOwner }: Contact): z.infer<ReturnType<typeof contactSchema>> {
  return { name, address, named_by: byOwner ? 'owner' : 'operator' }
}

function resolve({ settings }: Core, book: ContactBook, skill: Skill, params: Json): Json {
  if (!isObject(params)) return params
  if (skill.name !== 'meta.configure') return resolveParams(book, skill, params)
  const { key, value } = params
  if (typeof key !== 'string' || value === undefined) return params
  const { schema } = settings.get(key).definition
  // A setting can hand the agent over, so it follows no name that an operator chose.
  const resolved = resolveSetting((name) => [book.named(name)].find((found) => found?.byOwner), schema, value)
  if (resolveSetting((name) => book.named(name), schema, resolved) === resolved) return { ...params, value: resolved }
  const advice = 'Give the address, or have the owner add the contact.'
  throw new AgentError('invalid_argument', `A setting takes only names that the owner gave. ${advice}`)
}
