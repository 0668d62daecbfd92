import type { Command } from 'commander'
import type { JsonObject } from '../../../base/values/json.ts'
import { labelOf, Names } from '../../../core/gate/names.ts'
import { formatTable } from '../format.ts'
import { examples, Invocation } from '../invocation.ts'
import { describeHeld } from './options.ts'

export function registerContacts(program: Command): void {
  const contacts = program
    .command('contacts')
    .description('give addresses names, which then work wherever an address does')
    .addHelpText('after', examples('agent contacts add Ada logos1…', 'agent send ada 1.5 LEZ --memo "March rent"'))

  contacts
    .command('list', { isDefault: true })
    .description('list the contacts')
    .action(async (_: unknown, command: Command) => {
      const invocation = new Invocation(command)
      const list = await invocation.result<{ contacts: JsonObject[] }>('contacts.list')
      const rows = list.contacts.map(({ name, address, named_by }) => [name, address, named_by])
      const none = 'No contacts yet. Add one with `agent contacts add NAME ADDRESS`.'
      invocation.output.result(list, rows.length > 0 ? formatTable(['name', 'address', 'named by'], rows) : none)
    })

  contacts
    .command('add')
    .description('name an address; to point a name elsewhere waits for the owner')
    .argument('<name>')
    .argument('<address>', 'logos1…, Public/<id> or 0x…')
    .action(async (name: string, address: string, _: unknown, command: Command) => {
      const invocation = new Invocation(command)
      const reply = await invocation.call('contacts.add', { name, address })
      invocation.output.reply(reply, (result) => describeHeld(result) ?? `Added ${name}.`)
    })

  contacts
    .command('remove')
    .description('remove a contact; one that the owner named waits for the owner')
    .argument('<name>')
    .action(async (name: string, _: unknown, command: Command) => {
      const invocation = new Invocation(command)
      const reply = await invocation.call('contacts.remove', { name })
      invocation.output.reply(reply, (result) => describeHeld(result) ?? `Removed ${name}.`)
    })
}

/** The running agent's contacts, for output that people read. */
export async function namesAt(invocation: Invocation): Promise<Names> {
  const names = new Names()
  const reply = invocation.output.json ? undefined : await invocation.call('contacts.list')
  const { contacts } = (reply?.ok ? reply.result : { contacts: [] }) as { contacts: Record<string, string>[] }
  const labels = new Map(
    contacts
      .toSorted((a, b) => Number(a.named_by === 'owner') - Number(b.named_by === 'owner'))
      .map(({ name = '', address, named_by }) => [address, labelOf({ name, byOwner: named_by === 'owner' })]),
  )
  names.book.labelOf = (address) => labels.get(address)
  return names
}
