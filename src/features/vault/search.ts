import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { WarmThread } from '../../base/async/threads.ts'
import { hasCode } from '../../base/values/errors.ts'
import { wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { type Catalogue, type FileRecord, isKept } from './catalogue.ts'
import { atField, nameField } from './fields.ts'
import { searchForm } from './folders/names.ts'
import type { Packs } from './folders/packs.ts'
import type { FolderOperations } from './folders/thread/operations.ts'
import { assertOwnVault, type Versions } from './versions.ts'

const matchSchema = z.object({
  address: z.string(),
  label: z.string(),
  stored_at: z.string(),
  /** Its path in the folder. A match of the label itself has none. */
  path: z.string().optional(),
  type: z.enum(['file', 'folder', 'link']),
  size: z.int(),
  modified_at: z.string().optional(),
  from: z.string().optional(),
})
type Match = z.infer<typeof matchSchema>

const PAGE = 1000

/** `storage.search`. It reads the manifests, newest first, and keeps no index of names beside them. */
export function addSearch(core: Core, catalogue: Catalogue, versions: Versions, packs: Packs): void {
  const threads = new WarmThread<FolderOperations>('folder-thread', core.background)

  function* everything(): Generator<FileRecord> {
    for (
      let page = catalogue.page(Number.MAX_SAFE_INTEGER, PAGE);
      page.length > 0;
      page = catalogue.page(page.at(-1)?.id ?? 0, PAGE)
    ) {
      yield* page.filter(({ folder }) => !folder?.copyOf)
    }
  }

  core.skills.add({
    name: 'storage.search',
    description: 'Finds labels, and paths in stored folders, that hold some text. Each comes with its newest version.',
    effect: 'read',
    input: z.strictObject({
      text: z.string().max(1024).describe('A part of the name, in any letter case.'),
      address: nameField.optional().describe('Search only the folder with this address or label.'),
      at: atField,
      limit: wholeNumber(1, 10_000).default(200).describe('The most matches to return.'),
    }),
    output: () =>
      z.object({ matches: z.array(matchSchema), more: z.boolean(), unreadable: z.array(z.string()).optional() }),
    async run({ text, address, at, limit }, { caller, signal }) {
      assertOwnVault(caller)
      const wanted = searchForm(text.trim())
      const all = address === undefined ? [...everything()] : [await versions.get({ address, at }, caller)]
      const lastMs = await versions.lastMsOf(at)
      // After a recovery, rows are not in the order of their dates.
      const records = all.filter(({ stored_at }) => stored_at <= lastMs).sort((a, b) => b.stored_at - a.stored_at)
      const matches: Match[] = []
      const unreadable: string[] = []
      const seen = new Map<string, string[]>()
      await threads.lend(signal, async (thread) => {
        for (const record of records) {
          if (matches.length > limit) return
          const { address, label, folder, party } = record
          const about = { address, label, stored_at: isoTime(record.stored_at) }
          const thing = JSON.stringify([party, label])
          const paths = seen.get(thing) ?? []
          if (!seen.has(thing) && searchForm(label).includes(wanted)) {
            matches.push({
              ...about,
              type: folder ? 'folder' : 'file',
              size: folder?.bytes ?? record.size,
              from: party || undefined,
            })
          }
          seen.set(thing, paths)
          if (!folder || !isKept(record)) continue
          try {
            await packs.open(record, thread, signal)
            for (const { modified, ...found } of await thread.call(
              'search',
              wanted,
              paths,
              limit + 1 - matches.length,
            )) {
              paths.push(found.path)
              matches.push({ ...about, ...found, modified_at: isoTime(1000 * Number(modified)) })
            }
          } catch (error) {
            if (!hasCode(error, 'damaged', 'not_found')) throw error
            unreadable.push(address)
          }
        }
      })
      return {
        matches: matches.slice(0, limit),
        more: matches.length > limit,
        unreadable: unreadable.length > 0 ? unreadable : undefined,
      }
    },
  })
}
