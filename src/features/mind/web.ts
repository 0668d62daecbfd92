import * as z from 'zod'
import { abortable, SECOND_MS, withTimeout } from '../../base/async/clock.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { listOf } from '../../base/values/schemas.ts'
import { hasOwnersWord, isOutsider } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { goOnAsJob } from '../../core/payments/held-call.ts'
import { heldSpendSchema, idempotencyKeySchema, spendKey } from '../../core/payments/skill-spends.ts'
import { NO_WEB_PAYER, type WebPayer, webPaymentSchema } from '../../core/payments/web-payer.ts'
import { httpUrlSchema } from './input-schemas.ts'
import type { Page } from './web-request.ts'

const TIMEOUT_SECONDS = 30
/** A seller may wait for the chain before it answers. */
const PAID_TIMEOUT_SECONDS = 300
export const MAX_REDIRECTS = 5

const SITE = /^((\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:\d{1,5})?$/

type Headers = Record<string, string>

const resultSchema = () =>
  z.union([
    z.object({
      url: z.string(),
      status: z.number().optional(),
      content_type: z.string().optional(),
      body: z.string(),
      payment: webPaymentSchema().optional(),
    }),
    heldSpendSchema.extend({ asset: z.string(), job_id: z.string() }),
  ])

/** A site that is listed with no port allows only the usual ones, and `*.` allows any name below its domain. */
export function isListed(sites: readonly string[], url: URL): boolean {
  if (!/^https?:$/.test(url.protocol) || url.username !== '' || url.password !== '') return false
  const spellings = [url.host, `${url.hostname}:${url.port || (url.protocol === 'https:' ? 443 : 80)}`]
  return sites.some((site) =>
    spellings.some((spelling) => (site.startsWith('*.') ? spelling.endsWith(site.slice(1)) : spelling === site)),
  )
}

export function addWeb(core: Core, payer?: WebPayer): void {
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

  async function fetchListed(first: URL, signal: AbortSignal, payment?: Headers): Promise<Page & { url: string }> {
    const { get } = await import('./web-request.ts')
    let url = first
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      if (!isListed(sites.get(), url)) {
        const what = redirects > 0 ? `The page redirects to ${url.host}, which` : url.host
        throw new AgentError('forbidden', `${what} is not in http_hosts. The owner can add it there.`)
      }
      // A payment goes only to the URL that asked for it.
      const page = await get(url, signal, redirects === 0 ? payment : undefined)
      if (!('location' in page)) return { url: url.href, ...page }
      url = new URL(page.location, url)
    }
    throw new AgentError('limit_exceeded', `The page redirects more than the limit of ${MAX_REDIRECTS} times.`)
  }

  async function read(url: URL, signal: AbortSignal, payment?: Headers): Promise<Page & { url: string }> {
    const seconds = payment ? PAID_TIMEOUT_SECONDS : TIMEOUT_SECONDS
    const limit = {
      timeoutMs: seconds * SECOND_MS,
      message: `${url.host} did not finish answering in ${seconds} s.`,
      signal,
    }
    try {
      return await withTimeout(core.clock, limit, (ended) => abortable(fetchListed(url, ended, payment), ended))
    } catch (error) {
      const cause = error instanceof AgentError ? error.message : `${url.host} could not be read: ${messageOf(error)}.`
      if (!payment) throw new AgentError(error instanceof AgentError ? error.code : 'unavailable', cause)
      // A code such as `canceled` or `forbidden` would tell the caller that nothing was paid.
      const paid = 'It may take the payment all the same. A repeat with the same idempotency_key pays no more.'
      throw new AgentError('interrupted', `${cause} ${paid}`)
    }
  }

  core.skills.add({
    name: 'http.fetch',
    description:
      'Reads a web page or API as text, from a host that the owner has listed. With max_price it pays a 402.',
    // The URL itself carries whatever the caller puts in it. A payment passes the limits as any spend does.
    effect: 'send',
    spends: (given) => given.max_price !== undefined,
    resumable: true,
    input: z.strictObject({
      url: httpUrlSchema.describe('What to GET.'),
      max_price: z
        .string()
        .trim()
        .optional()
        .describe('The most to pay over x402, such as "0.05 USDC". By default, nothing.'),
      idempotency_key: idempotencyKeySchema,
    }),
    output: resultSchema,
    async run({ url, max_price: maxPrice, idempotency_key }, context) {
      const { caller, signal } = context
      if (maxPrice !== undefined && !payer) throw new AgentError('unsupported', NO_WEB_PAYER)
      if (maxPrice !== undefined && isOutsider(caller)) {
        throw new AgentError('forbidden', 'The agent pays for no page on behalf of another agent. Leave out max_price.')
      }
      if (maxPrice === undefined || !payer) {
        const { challenge: _, ...page } = await read(url, signal)
        return page
      }

      const key = spendKey('fetch', context, idempotency_key)
      return payer.around(key, async () => {
        payer.assertPrice(maxPrice)
        const { challenge, ...page } = await read(url, signal)
        if (challenge === undefined) return page
        const order = {
          key,
          challenge,
          url: page.url,
          maxPrice,
          skill: 'http.fetch',
          caller,
          authorised: hasOwnersWord(context),
        }
        const held = await payer.order(order)
        if (held && !context.approved) {
          const params = { url: url.href, max_price: maxPrice, idempotency_key }
          return { ...held, job_id: goOnAsJob(core, context, held.approval_id, 'http.fetch', params) }
        }
        const { challenge: _, ...paid } = await read(new URL(page.url), signal, await payer.headers(order, signal))
        return { ...paid, payment: payer.find(key) }
      })
    },
  })
}
