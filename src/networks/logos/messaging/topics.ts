import { createHash } from 'node:crypto'

/** The limit on a whole encoded message, its topic included. */
export const MAX_MESSAGE_BYTES = 150 * 1024

const CONTENT_TOPIC = /^(?:\/0)?\/([^/]+)\/([^/]+)\/[^/]+\/[^/]+$/

export function isContentTopic(topic: string): boolean {
  return CONTENT_TOPIC.test(topic)
}

/** The shard that automatic sharding gives a content topic. */
export function shardOf(topic: string, shardCount: number): number {
  const [, application, version] = CONTENT_TOPIC.exec(topic) ?? []
  const digest = createHash('sha256').update(`${application}${version}`).digest()
  return Number(digest.readBigUInt64BE(24) % BigInt(shardCount))
}

export function pubsubTopic(cluster: number, shard: number): string {
  return `/waku/2/rs/${cluster}/${shard}`
}
