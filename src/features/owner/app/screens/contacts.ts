import * as z from 'zod'
import { peerRecordSchema } from '../../../tasks/peers/peer-records.ts'
import { describeBuyer, describeSeller } from '../../../tasks/peers/record-words.ts'
import { field } from './forms.ts'
import { payButton } from './money.ts'
import type { Screen } from './remote.ts'
import { type Button, calling, type Row } from './shapes.ts'
import { joined } from './words.ts'

const MOST_ROWS = 100

export function nameButton(label: string, address = '', name = ''): Button {
  const fields = [
    field('name', 'text', 'Name', { value: name, help: 'It works wherever an address does.' }),
    field('address', 'text', 'Address', { value: address, hint: 'logos1…, Public/… or 0x…' }),
  ]
  const submit = { label: 'Save the contact', ...calling('contacts.add', {}, 'The contact is saved.') }
  return { label, form: { title: 'Name an address', fields, submit } }
}

export const contacts: Screen = async (remote, { search = '' }) => {
  const [book, { records }] = await Promise.all([
    remote.contacts(),
    remote.read(z.object({ records: z.array(peerRecordSchema()) }), 'agent.records', { limit: 1000 }),
  ])
  function recordOf(address: string): string {
    const record = records.find((known) => known.address === address)
    const [selling, buying] = record ? [describeSeller(record), describeBuyer(record)] : []
    return joined(selling && `as a seller, ${selling}`, buying && `as a buyer, ${buying}`)
  }
  const named = book.all.map(({ name, address, named_by }): Row => {
    const party = { address, name, namedBy: named_by }
    const lines = [{ name: 'Address', value: address }]
    const submit = { label: 'Remove the name', ...calling('contacts.remove', { name }, `Removed ${name}.`) }
    return {
      title: '',
      party,
      detail: address,
      record: recordOf(address),
      buttons: [
        named_by === 'owner' ? payButton(book, name) : nameButton('Confirm', address, name),
        { label: 'Show the address', form: { title: 'Contact', party, lines } },
        { label: 'Remove', form: { title: 'Remove this contact?', party, lines, submit } },
      ],
    }
  })
  const others = records
    .filter(({ address }) => !book.party(address).name)
    .map(({ address }): Row => {
      return { title: '', party: { address }, record: recordOf(address), buttons: [nameButton('Name', address)] }
    })
  const matching = (rows: Row[]) => {
    const found = rows.filter(({ party }) =>
      joined(party?.name, party?.address).toLowerCase().includes(search.toLowerCase()),
    )
    const note = found.length > MOST_ROWS ? `The first ${MOST_ROWS} of ${found.length}. Search to see others.` : ''
    return { note, rows: found.slice(0, MOST_ROWS) }
  }
  return {
    search: 'Search contacts',
    sections: [
      {
        title: 'Contacts',
        empty: search ? 'Nothing matches.' : 'Give an address a name, and use the name from then on.',
        buttons: [{ ...nameButton('Add a contact'), primary: true }],
        ...matching(named),
      },
      ...(others.length > 0 ? [{ title: 'Others that it has dealt with', ...matching(others) }] : []),
    ],
  }
}
