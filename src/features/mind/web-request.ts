import { lookup } from 'node:dns'
import { get as getHttp, type IncomingMessage } from 'node:http'
import { get as getHttps } from 'node:https'
import { BlockList, type LookupFunction } from 'node:net'
import { VERSION } from '../../base/package.ts'
import { charsetIn, decodeText } from '../../base/values/decode.ts'
import { AgentError } from '../../base/values/errors.ts'
import { CHALLENGE_HEADER } from '../../core/payments/web-payer.ts'

export const MAX_PAGE_BYTES = 1024 * 1024

/** `challenge` says how a page that costs money is paid for. */
export type Page = { status: number | undefined; content_type: string | undefined; body: string; challenge?: string }

const PRIVATE_RANGES = [
  '0.0.0.0/8',
  '10.0.0.0/8',
  '100.64.0.0/10',
  '127.0.0.0/8',
  '169.254.0.0/16',
  '172.16.0.0/12',
  '192.0.0.0/24',
  '192.168.0.0/16',
  '224.0.0.0/3',
  '::/127',
  '64:ff9b:1::/48',
  'fc00::/7',
  'fe80::/10',
  'ff00::/8',
]

const PRIVATE = new BlockList()
for (const range of PRIVATE_RANGES) {
  const [network = '', bits] = range.split('/')
  PRIVATE.addSubnet(network, Number(bits), network.includes(':') ? 'ipv6' : 'ipv4')
}

/**
 * Whoever controls a listed name could point it at this machine or its network, so the addresses that the connection
 * will use are checked. An address that is listed as such is not looked up.
 */
const lookUpPublic: LookupFunction = (hostname, options, callback) =>
  lookup(hostname, { ...options, all: true }, (error, found) => {
    const first = found?.[0]
    if (error || !first) return callback(error, [])
    if (
      hostname !== 'localhost' &&
      found.some(({ address, family }) => PRIVATE.check(address, family === 6 ? 'ipv6' : 'ipv4'))
    ) {
      const message = `${hostname} leads to a private address. To allow that, list and use the address itself.`
      return callback(new AgentError('forbidden', message), [])
    }
    return options.all ? callback(null, found) : callback(null, first.address, first.family)
  })

/** One GET, which follows no redirect. */
export async function get(url: URL, signal: AbortSignal, more = {}): Promise<Page | { location: string }> {
  const options = {
    signal,
    lookup: lookUpPublic,
    agent: false,
    headers: { 'user-agent': `logos-agent/${VERSION}`, ...more },
  }
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const send = url.protocol === 'https:' ? getHttps : getHttp
    send(url, options, resolve).on('error', reject)
  })
  const { statusCode: status, headers } = response
  if (headers.location !== undefined && [301, 302, 303, 307, 308].includes(status ?? 0)) {
    response.destroy()
    return { location: headers.location }
  }
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of response as AsyncIterable<Buffer>) {
    size += chunk.length
    if (size > MAX_PAGE_BYTES) throw new AgentError('limit_exceeded', 'The page is over the limit of 1 MiB.')
    chunks.push(chunk)
  }
  const challenge = status === 402 ? headers[CHALLENGE_HEADER]?.toString() : undefined
  return {
    status,
    content_type: headers['content-type'],
    body: textOf(Buffer.concat(chunks), headers['content-type']),
    challenge,
  }
}

/** A page declares its character set in its content type, or else in a tag near its start. */
export function textOf(bytes: Buffer, contentType: string | undefined): string {
  const tag = /<(?:meta\s[^>]*charset|\?xml\s)[^>]*>/i.exec(bytes.toString('latin1', 0, 1024))?.[0]
  const isMarkup = contentType === undefined || /html|xml/i.test(contentType)
  return decodeText(bytes, 'The page', charsetIn(contentType) ?? charsetIn(isMarkup ? tag : undefined))
}
