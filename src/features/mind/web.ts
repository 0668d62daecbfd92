import * as z from 'zod'
import { abortable, SECOND_MS } from '../../base/async/clock.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { listOf } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { httpUrlSchema } from './model-settings.ts'

const TIMEOUT_SECONDS = 30
export const MAX_REDIRECTS = 5

const HOST = /^((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:\d{1,5})?$/

/** An entry with no port allows only the usual ones, and `*.` any name below its domain. */
export function isListed(hosts: readonly string[], url: URL): boolean {
  if (!/^https?:$/.test(url.protocol) || url.username !== '' || url.password !== '') return false
  const spellings = [url.host, `${url.hostname}:${url.port || (url.protocol === 'https:' ? 443 : 80)}`]
  return hosts.some((entry) =>
    spellings.some((host) => (entry.startsWith('*.') ? host.endsWith(entry.slice(1)) : host === entry)),
  )
}

export function addWeb(core: Core): void {
  const hosts = core.settings.define({
    key: 'http_hosts',
    aliases: ['allowed_hosts'],
    description: 'The hosts that http.fetch may read: `example.org`, `*.example.org` or `127.0.0.1:8080`.',
    schema: listOf(
      z.string().trim().toLowerCase().regex(HOST, 'Expected a host such as example.org, with no scheme or path.'),
      1000,
    ),
    initial: [],
    tightens: (next, current) => next.every((host) => current.includes(host)),
  })

  async function fetchListed(first: URL, signal: AbortSignal): Promise<JsonObject> {
    const { get } = await import('./web-request.ts')
    let url = first
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      if (!isListed(hosts.get(), url)) {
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
    async run({ url }, { signal }) {
      const late = new AbortController()
      const cancel = core.clock.after(TIMEOUT_SECONDS * SECOND_MS, () =>
        late.abort(new AgentError('timeout', `${url.host} did not finish answering in ${TIMEOUT_SECONDS} s.`)),
      )
      const ended = AbortSignal.any([signal, late.signal])
      try {
        return await abortable(fetchListed(url, ended), ended)
      } catch (error) {
        if (error instanceof AgentError) throw error
        throw new AgentError('unavailable', `${url.host} could not be read: ${messageOf(error)}.`)
      } finally {
        cancel()
      }
    },
  })
}
