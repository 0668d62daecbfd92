import * as z from 'zod'
import { abortable, SECOND_MS, withTimeout } from '../../base/async/clock.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { listOf } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { httpUrlSchema } from './input-schemas.ts'

const TIMEOUT_SECONDS = 30
export const MAX_REDIRECTS = 5

const SITE = /^((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:\d{1,5})?$/

const pageSchema = () =>
  z.object({ url: z.string(), status: z.number().optional(), content_type: z.string().optional(), body: z.string() })

/** A site that is listed with no port allows only the usual ones, and `*.` allows any name below its domain. */
export function isListed(sites: readonly string[], url: URL): boolean {
  if (!/^https?:$/.test(url.protocol) || url.username !== '' || url.password !== '') return false
  const spellings = [url.host, `${url.hostname}:${url.port || (url.protocol === 'https:' ? 443 : 80)}`]
  return sites.some((site) =>
    spellings.some((spelling) => (site.startsWith('*.') ? spelling.endsWith(site.slice(1)) : spelling === site)),
  )
}

export function addWeb(core: Core): void {
  const sites = core.settings.define({
    key: 'http_hosts',
    aliases: ['allowed_hosts'],
    description: 'The hosts that http.fetch may read: `example.org`, `*.example.org` or `127.0.0.1:8080`.',
    schema: listOf(
      z.string().trim().toLowerCase().regex(SITE, 'Expected a host such as example.org, with no scheme or path.'),
      1000,
    ),
    initial: [],
    tightens: (next, current) => next.every((site) => current.includes(site)),
  })

  async function fetchListed(first: URL, signal: AbortSignal): Promise<z.infer<ReturnType<typeof pageSchema>>> {
    const { get } = await import('./web-request.ts')
    let url = first
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      if (!isListed(sites.get(), url)) {
        const what = redirects > 0 ? `The page redirects to ${url.host}, which` : url.host
        throw new AgentError('forbidden', `${what} is not in http_hosts. The owner can add it there.`)
      }
      const page = await get(url, signal)
      if (!('location' in page)) return { url: url.href, ...page }
      url = new URL(page.location, url)
    }
    throw new AgentError('limit_exceeded', `The page redirects more than the limit of ${MAX_REDIRECTS} times.`)
  }

  core.skills.add({
    name: 'http.fetch',
    description: 'Reads a web page or API as text, from a host that the owner has listed.',
    // The URL itself carries whatever the caller puts in it.
    effect: 'send',
    resumable: true,
    input: z.strictObject({ url: httpUrlSchema.describe('What to GET.') }),
    output: pageSchema,
    async run({ url }, { signal }) {
      const message = `${url.host} did not finish answering in ${TIMEOUT_SECONDS} s.`
      const limit = { timeoutMs: TIMEOUT_SECONDS * SECOND_MS, message, signal }
      try {
        return await withTimeout(core.clock, limit, (ended) => abortable(fetchListed(url, ended), ended))
      } catch (error) {
        if (error instanceof AgentError) throw error
        throw new AgentError('unavailable', `${url.host} could not be read: ${messageOf(error)}.`)
      }
    },
  })
}
