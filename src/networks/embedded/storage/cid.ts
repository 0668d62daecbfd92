import { hash } from 'node:crypto'
import { base58 } from '@scure/base'
import protobuf from 'protobufjs/minimal.js'

const CODEC = { manifest: 0xcd01, block: 0xcd02, tree: 0xcd03 }
const SHA_256 = 0x12
/** The node's enum value for CID version 1. */
const CID_VERSION = 2
const NO_SIBLING = Buffer.alloc(32)

export type Dataset = { tree: Uint8Array; blockSize: number; size: number; filename?: string; mimetype?: string }

/** The Merkle root of a file's blocks, as a Logos Storage node computes it. It keeps one digest for each layer. */
export class TreeHasher {
  readonly #blockSize: number
  /** By layer, the digest that waits for its right sibling. */
  readonly #waiting: (Buffer | undefined)[] = []
  #partial: Uint8Array = Buffer.alloc(0)

  constructor(blockSize: number) {
    this.#blockSize = blockSize
  }

  update(bytes: Uint8Array): this {
    const data = this.#partial.length > 0 ? Buffer.concat([this.#partial, bytes]) : bytes
    let offset = 0
    for (; offset + this.#blockSize <= data.length; offset += this.#blockSize) {
      this.#add(0, sha256(data.subarray(offset, offset + this.#blockSize)))
    }
    this.#partial = Buffer.from(data.subarray(offset))
    return this
  }

  /** In place of `update`, for blocks that were hashed elsewhere. */
  addLeaves(digests: Uint8Array): void {
    for (let at = 0; at < digests.length; at += 32) this.#add(0, Buffer.from(digests.subarray(at, at + 32)))
  }

  /** `undefined` for an empty file, which has no tree. */
  digest(): Buffer | undefined {
    if (this.#partial.length > 0) this.#add(0, sha256(Buffer.concat([this.#partial], this.#blockSize)))
    for (let layer = 0; layer < this.#waiting.length; layer++) {
      const single = this.#waiting[layer]
      if (single && layer > 0 && layer === this.#waiting.length - 1) return single
      if (single) this.#add(layer + 1, sha256(Buffer.concat([single, NO_SIBLING, Buffer.of(layer === 0 ? 3 : 2)])))
    }
    return undefined
  }

  #add(layer: number, right: Buffer): void {
    const left = this.#waiting[layer]
    this.#waiting[layer] = left ? undefined : right
    if (left) this.#add(layer + 1, sha256(Buffer.concat([left, right, Buffer.of(layer === 0 ? 1 : 0)])))
  }
}

export function treeCid(tree: Uint8Array): string {
  return spell(binaryCid(CODEC.tree, tree))
}

/** A file's address. */
export function manifestCid({ tree, blockSize, size, filename, mimetype }: Dataset): string {
  const header = protobuf.Writer.create()
  const fields = [
    0,
    binaryCid(CODEC.tree, tree),
    blockSize,
    size,
    CODEC.block,
    SHA_256,
    CID_VERSION,
    filename,
    mimetype,
  ]
  for (const [index, value] of fields.entries()) {
    const tag = (index + 1) << 3
    if (typeof value === 'number') header.uint32(tag).uint64(value)
    else if (value) header.uint32(tag | 2).bytes(Buffer.from(value))
  }
  const manifest = protobuf.Writer.create()
    .uint32((1 << 3) | 2)
    .bytes(header.finish())
  return spell(binaryCid(CODEC.manifest, sha256(manifest.finish())))
}

function binaryCid(codec: number, digest: Uint8Array): Uint8Array {
  return protobuf.Writer.create().uint32(1).uint32(codec).uint32(SHA_256).bytes(digest).finish()
}

function spell(cid: Uint8Array): string {
  return `z${base58.encode(cid)}`
}

function sha256(bytes: Uint8Array): Buffer {
  return hash('sha256', bytes, 'buffer')
}
