// Waku's metadata protocol, in which each side names its cluster. Logos Delivery drops a peer that does not answer it.
import protobuf from 'protobufjs/minimal.js'
import { CLUSTER, SHARD_COUNT } from './message.ts'

export const METADATA_PROTOCOL = '/vac/waku/metadata/1.0.0'
export const MAX_METADATA_BYTES = 1024

/** Protocol Buffers keys: the field's number, then its wire type in three bits. */
const CLUSTER_ID = (1 << 3) | 0
const PACKED_SHARDS = (3 << 3) | 2

/** The request and the response have one form. */
export function encodeMetadata(cluster = CLUSTER): Uint8Array {
  const writer = protobuf.Writer.create().uint32(CLUSTER_ID).uint32(cluster).uint32(PACKED_SHARDS).fork()
  for (let shard = 0; shard < SHARD_COUNT; shard++) writer.uint32(shard)
  return writer.ldelim().finish()
}

/** The cluster that the bytes name, if they name one. */
export function decodeCluster(bytes: Uint8Array): number | undefined {
  const reader = protobuf.Reader.create(bytes)
  try {
    while (reader.pos < reader.len) {
      const key = reader.uint32()
      if (key === CLUSTER_ID) return reader.uint32()
      reader.skipType(key & 7)
    }
    return undefined
  } catch {
    return undefined
  }
}
