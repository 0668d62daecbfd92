import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { MAX_ARGUMENT_BYTES } from '../../base/values/json.ts'
import { resultOf } from '../../base/values/reply.ts'
import { wholeNumber } from '../../base/values/schemas.ts'
import { isOwner, isOwnersModel } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Conversation } from './conversation.ts'
import { excerpt, search } from './search.ts'

const MAX_FILES = 1000
const MAX_BYTES_READ = 16 * 1024 * 1024

const limitField = wholeNumber(1, 20).default(3).describe('The most matches to return.')
const listingSchema = z.object({
  objects: z.array(z.object({ address: z.string(), label: z.string(), size: z.number(), from: z.string().optional() })),
  total: z.number().optional(),
})
const contentSchema = z.object({ encoding: z.literal('utf8'), data: z.string() })

/** The skills that search old chats and stored text files. */
export function addArchiveSearch(core: Core, conversation: Conversation): void {
  const exchangeSchema = () =>
    z.object({ at: z.string(), owner: z.string(), agent: z.string().optional(), outside_text: z.boolean() })

  core.skills.add({
    name: 'memory.search_chats',
    description: 'Searches earlier chats with the owner. With no query, it gives the latest exchanges in full.',
    effect: 'read',
    input: z.strictObject({ query: z.string().default('').describe('Words to look for.'), limit: limitField }),
    output: () => z.object({ exchanges: z.array(exchangeSchema()) }),
    run({ query, limit }, { caller }) {
      if (!isOwner(caller) && !isOwnersModel(caller)) {
        throw new AgentError('forbidden', "Only the owner and the owner's model may read the chat.")
      }
      if (query.trim() === '') return { exchanges: conversation.finished(limit) }
      const found = search(query, conversation.finished(), ({ owner, agent = '' }) => `${owner}\n${agent}`)
      return {
        exchanges: found.slice(0, limit).map((exchange) => ({
          ...exchange,
          owner: excerpt(query, exchange.owner),
          agent: exchange.agent && excerpt(query, exchange.agent),
        })),
      }
    },
  })

  core.skills.add({
    name: 'memory.search_files',
    description: 'Searches inside the stored text files, best match first.',
    effect: 'read',
    input: z.strictObject({ query: z.string().trim().min(1).describe('Words to look for.'), limit: limitField }),
    output: () =>
      z.object({
        files: z.array(z.object({ address: z.string(), label: z.string(), excerpt: z.string() })),
        /** Files that are too large, shared by others, unreadable, or past the limit of one search. */
        not_searched: z.number(),
      }),
    async run({ query, limit }, { caller, signal }) {
      // It reads as its caller, so it finds nothing that the caller could not read.
      const listing = await core.gate.invoke(caller, 'storage.list', { limit: MAX_FILES }, { signal })
      const { objects, total = objects.length } = listingSchema.parse(resultOf(listing))
      const texts: { address: string; label: string; text: string }[] = []
      let bytesLeft = MAX_BYTES_READ
      let searched = 0
      for (const { address, label, size, from } of objects) {
        // Fetching a shared file would show its sender that it is being read.
        if (from !== undefined || size > Math.min(MAX_ARGUMENT_BYTES, bytesLeft)) continue
        bytesLeft -= size
        const reply = await core.gate.invoke(caller, 'storage.read', { address }, { signal })
        signal.throwIfAborted()
        if (!reply.ok && reply.code === 'forbidden') resultOf(reply)
        if (!reply.ok) continue
        searched++
        texts.push({ address, label, text: contentSchema.safeParse(reply.result).data?.data ?? '' })
      }
      const found = search(query, texts, ({ label, text }) => `${label}\n${text}`).slice(0, limit)
      return {
        files: found.map(({ address, label, text }) => ({ address, label, excerpt: excerpt(query, text) })),
        not_searched: total - searched,
      }
    },
  })
}
