import * as z from 'zod'
import { formatBytes } from '../../../../base/values/size.ts'
import { singleCopyWarnings } from './overview.ts'
import type { Contacts, Screen } from './remote.ts'
import { type Button, calling, type Row, type Section } from './shapes.ts'
import { counted, joined } from './words.ts'

const PAGE = 100

const storedSchema = z.object({
  address: z.string(),
  label: z.string(),
  size: z.number(),
  stored_at: z.string(),
  files: z.number().optional(),
  from: z.string().optional(),
  stored_for: z.string().optional(),
  problem: z.string().optional(),
  problems: z.number().optional(),
  shared_copy: z.boolean().optional(),
})
type Stored = z.infer<typeof storedSchema>

const listSchema = z.object({ objects: z.array(storedSchema), next_cursor: z.string().optional() })
const matchesSchema = z.object({
  matches: z.array(storedSchema.extend({ path: z.string().optional(), type: z.string() })),
  more: z.boolean(),
})

const BACK: Button = { label: 'All files', show: { label: '', folder: '', search: '' } }

/** Only what the agent stored for itself under a label has versions. */
function hasVersions({ label, from, stored_for }: Stored): boolean {
  return label !== '' && !from && !stored_for
}

function saveButton(label: string, address: string): Button {
  return { label, save: { skill: 'get', params: { address } } }
}

function shareButton({ address, label }: Stored, contacts: Contacts, only?: string): Button {
  const form = {
    title: `Share “${only ?? label}”`,
    note: 'They can download this version. A share cannot be taken back.',
    fields: [contacts.field('recipient', 'With')],
    submit: { label: 'Share it', ...calling('storage.share', { address, only }, 'Shared.') },
  }
  return { label: 'Share', form }
}

function fileRow(file: Stored, contacts: Contacts, versions = 1): Row {
  const { address, label, files, problems } = file
  const other = file.from ?? file.stored_for
  const removal = {
    title: `Delete “${label}”?`,
    note: 'This version is deleted for good. Other versions, and copies that others have fetched, remain.',
    submit: { label: 'Delete it', ...calling('storage.remove', { address }, 'Deleted.') },
  }
  return {
    title: label || 'No name',
    party: other ? contacts.party(other) : undefined,
    at: file.stored_at,
    detail: joined(
      files !== undefined && `folder of ${counted(files, 'file')}`,
      formatBytes(file.size),
      versions > 1 && counted(versions, 'version'),
      file.from && 'shared with your agent',
      file.stored_for && 'stored for a buyer',
      file.shared_copy && 'a copy made for sharing',
      file.problem,
    ),
    ...(problems ? { state: `${problems} missing or in doubt`, tone: 'bad' } : {}),
    buttons: [
      saveButton('Save', address),
      ...(files === undefined || file.from ? [] : [{ label: 'Look inside', show: { folder: address } }]),
      ...(hasVersions(file) ? [{ label: 'Versions', show: { label, search: '' } }] : []),
      shareButton(file, contacts),
      { label: 'Delete', form: removal },
    ],
  }
}

export const vault: Screen = async (remote, { search = '', label, folder, before }, status) => {
  async function matches(): Promise<Section> {
    const query = { text: search, address: folder || undefined, limit: PAGE }
    const [found, contacts] = await Promise.all([
      remote.read(matchesSchema, 'storage.search', query),
      remote.contacts(),
    ])
    const shown = found.matches.filter(({ path }) => path !== '' && (!folder || path !== undefined))
    return {
      title: folder ? `In “${found.matches[0]?.label ?? 'the folder'}”` : 'Found',
      note: found.more ? `The first ${PAGE}. Search to see others.` : '',
      empty: 'Nothing matches.',
      buttons: [BACK],
      rows: shown.map((match) => {
        if (match.path === undefined) return fileRow(match, contacts)
        return {
          title: match.path,
          detail: joined(
            !folder && `in “${match.label}”`,
            match.type === 'file' ? formatBytes(match.size) : match.type,
          ),
          buttons: [shareButton(match, contacts, match.path), saveButton('Save the whole folder', match.address)],
        }
      }),
    }
  }

  async function listing(): Promise<Section> {
    const query = { limit: PAGE, cursor: before, label: label || undefined }
    const [page, contacts] = await Promise.all([remote.read(listSchema, 'storage.list', query), remote.contacts()])
    const more = page.next_cursor ? { label: 'Older', show: { before: page.next_cursor } } : undefined
    if (label) {
      const rows = page.objects.map((file) => fileRow(file, contacts))
      return { title: `Versions of “${label}”`, empty: 'None is left.', buttons: [BACK], rows, more }
    }
    const things = new Map<string, Stored[]>()
    for (const file of page.objects) {
      const key = hasVersions(file) && !file.shared_copy ? `label ${file.label}` : file.address
      things.set(key, [...(things.get(key) ?? []), file])
    }
    return {
      title: 'Files',
      note: 'Encrypted before they leave this device.',
      empty: 'The vault is empty.',
      buttons: [{ label: 'Add a file', primary: true, upload: true }],
      rows: [...things.values()].flatMap((all) => all.slice(0, 1).map((file) => fileRow(file, contacts, all.length))),
      more,
    }
  }

  const section = await (search || folder ? matches() : listing())
  return { warnings: singleCopyWarnings(status), search: 'Search the vault', sections: [section] }
}
