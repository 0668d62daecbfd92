import type { Caller } from '../../base/values/caller.ts'
import type { Json } from '../../base/values/json.ts'
import type { Skill } from './skill.ts'

/** Knows addresses by name. The contacts feature is one. */
export interface NameBook {
  /** Whether there is a name that this caller could use. */
  mayName(caller: Caller): boolean
  /** The parameters with each name that stands for an address replaced by that address. */
  resolve(skill: Skill, params: Json): Json
  /** What the owner calls this address, if anything. */
  labelOf(address: string): string | undefined
  /** Each name with its address, as `Ada (logos1…)`. */
  list(): string[]
}

/** How a contact is shown. A name that the owner did not give must not pass for one that they did. */
export function labelOf({ name, byOwner }: { name: string; byOwner: boolean }): string {
  return byOwner ? name : `${name} [named by an operator]`
}

const ADDRESS = /\b(?:logos1[a-z0-9]{58}|Public\/\w{32,44}|0x[0-9a-fA-F]{40})\b/g

/** Where the core and the features meet the contacts. A home without them knows no names. */
export class Names {
  book: NameBook = { mayName: () => false, resolve: (_, params) => params, labelOf: () => undefined, list: () => [] }

  /** Text for the owner, with each known address written as `Ada (logos1…)`. Doing it twice changes nothing. */
  inText(text: string): string {
    return text.replace(ADDRESS, (address: string, at: number) => {
      const label = this.book.labelOf(address)
      return label === undefined || text.endsWith(`${label} (`, at) ? address : `${label} (${address})`
    })
  }
}
