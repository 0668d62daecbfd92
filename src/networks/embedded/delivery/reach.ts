import { isIP } from 'node:net'
import { AgentError } from '../../../base/values/errors.ts'

/** How a relay meets other machines, as multiaddresses. */
export type Reach = { listen?: string; peers: string[] }

export function reachOf(listen: string | undefined, peers: readonly string[] = []): Reach {
  return { listen: listen === undefined ? undefined : multiaddressOf(listen), peers: peers.map(multiaddressOf) }
}

function multiaddressOf(given: string): string {
  const text = given.trim()
  if (/^\/(ip[46]|dns[46]?)\/[^/]+\/tcp\/\d+(\/p2p\/\w+)?$/.test(text)) return text
  const [, hostname, port] = /^\[?([\w.:-]+?)\]?:(\d{1,5})$/.exec(text) ?? []
  if (hostname === undefined || Number(port) > 65_535) {
    const forms = 'HOST:PORT, or a multiaddress such as /ip4/10.0.0.2/tcp/60000'
    throw new AgentError('invalid_argument', `"${text.slice(0, 80)}" is not a relay's address. Write ${forms}.`)
  }
  return `/${isIP(hostname) ? `ip${isIP(hostname)}` : 'dns'}/${hostname}/tcp/${port}`
}
