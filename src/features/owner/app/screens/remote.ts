import * as z from 'zod'
import type { Json, JsonObject } from '../../../../base/values/json.ts'
import { parseWith } from '../../../../base/values/schemas.ts'
import type { Field, Outcome, Party, View } from './shapes.ts'

/** A screen's way to one agent. */
export class Remote {
  /** Runs a `device.*` skill, for this agent unless `params` names another. Throws a failure. */
  readonly device: (skill: string, params?: JsonObject) => Promise<Json>
  readonly agent: string
  readonly nowMs: number
  readonly signal: AbortSignal

  constructor(agent: string, nowMs: number, signal: AbortSignal, device: Remote['device']) {
    this.agent = agent
    this.nowMs = nowMs
    this.signal = signal
    this.device = device
  }

  call(skill: string, params: Json = {}): Promise<Json> {
    return this.device('call', { skill, params })
  }

  async read<Result>(schema: z.ZodType<Result>, skill: string, params: Json = {}): Promise<Result> {
    return parseWith(schema, await this.call(skill, params), "The agent's answer")
  }

  async contacts(): Promise<Contacts> {
    return new Contacts((await this.read(z.object({ contacts: z.array(contactSchema) }), 'contacts.list')).contacts)
  }
}

/** `status` is the agent's `meta.status`, which the app has just read. */
export type Screen = (remote: Remote, chosen: Record<string, string>, status: JsonObject) => Promise<View>
export type Action = (remote: Remote, given: JsonObject, values: JsonObject) => Promise<Outcome>

const contactSchema = z.object({ name: z.string(), address: z.string(), named_by: z.enum(['owner', 'operator']) })
type Contact = z.infer<typeof contactSchema>

const MOST_SUGGESTIONS = 8

export class Contacts {
  readonly all: Contact[]

  constructor(all: Contact[]) {
    this.all = all.toSorted((a, b) => Number(b.named_by === 'owner') - Number(a.named_by === 'owner'))
  }

  /** `claimed` is what the other side calls itself. It shows only where nobody here has given a name. */
  party(address: string, claimed?: string): Party {
    const contact = this.all.find((known) => known.address.toLowerCase() === address.toLowerCase())
    if (contact) return { address, name: contact.name, namedBy: contact.named_by }
    return claimed ? { address, name: claimed, namedBy: 'itself' } : { address }
  }

  /** What to put in a field for this address: the owner's name for it, if there is one. */
  typed(address: string): string {
    const { name, namedBy } = this.party(address)
    return namedBy === 'owner' && name ? name : address
  }

  field(name: string, label: string, value = ''): Field {
    const options = this.all
      .filter(({ named_by }) => named_by === 'owner')
      .slice(0, MOST_SUGGESTIONS)
      .map((contact) => ({ label: contact.name, value: contact.name }))
    return {
      path: [name],
      kind: 'text',
      label,
      value,
      required: true,
      hint: 'A contact or an address',
      options: value ? [] : options,
    }
  }
}
