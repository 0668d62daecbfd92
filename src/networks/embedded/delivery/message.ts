import { createHash } from 'node:crypto'
import protobuf from 'protobufjs/minimal.js'
import { pubsubTopic, shardOf } from '../../logos/messaging/topics.ts'

export type WakuMessage = { topic: string; payload: Uint8Array; timestampNs: bigint }

/** What carries one node's messages: the hub in this process, or a relay. */
export interface Transport {
  start(): Promise<void>
  close(): Promise<void>
  /** `EVERY_TOPIC` asks for all that crosses the network. */
  subscribe(topic: string): void
  unsubscribe(topic: string): void
  /** To the other nodes. Rejects if the node is cut off from them. */
  publish(message: WakuMessage): Promise<void>
}

export type Receive = (message: WakuMessage) => void

/** What a transport tells its node. */
export interface TransportEvents {
  receive: Receive
  /** Whether the node has joined the network. It may say the same twice. */
  linked(isLinked: boolean): void
}

export const EVERY_TOPIC = '*'
export const CLUSTER = 77
export const SHARD_COUNT = 8

/** Protocol Buffers keys: the field's number, then its wire type in three bits. */
const PAYLOAD = (1 << 3) | 2
const TOPIC = (2 << 3) | 2
const TIMESTAMP = (10 << 3) | 0

export function shardTopicOf(topic: string): string {
  return pubsubTopic(CLUSTER, shardOf(topic, SHARD_COUNT))
}

export function encodeMessage({ topic, payload, timestampNs }: WakuMessage): Uint8Array {
  const writer = protobuf.Writer.create().uint32(PAYLOAD).bytes(payload).uint32(TOPIC).string(topic)
  return writer.uint32(TIMESTAMP).sint64(String(timestampNs)).finish()
}

export function decodeMessage(bytes: Uint8Array): WakuMessage | undefined {
  const message: WakuMessage = { topic: '', payload: new Uint8Array(), timestampNs: 0n }
  const reader = protobuf.Reader.create(bytes)
  try {
    while (reader.pos < reader.len) {
      const key = reader.uint32()
      if (key === PAYLOAD) message.payload = reader.bytes()
      else if (key === TOPIC) message.topic = reader.string()
      else if (key === TIMESTAMP) message.timestampNs = BigInt(String(reader.sint64()))
      else reader.skipType(key & 7)
    }
    return message
  } catch {
    return undefined
  }
}

/** Waku's deterministic message hash, for a message with no `meta`. */
export function hashOf({ topic, payload, timestampNs }: WakuMessage, shardTopic = shardTopicOf(topic)): string {
  const timestamp = Buffer.alloc(8)
  timestamp.writeBigInt64BE(timestampNs)
  return `0x${createHash('sha256').update(shardTopic).update(payload).update(topic).update(timestamp).digest('hex')}`
}
