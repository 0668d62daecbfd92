import { fromLittleEndian, type Id, toHex } from './ids.ts'

/** Reads Borsh fields in their order. It throws a `RangeError` for bytes that do not fit. */
export class FieldReader {
  #rest: Buffer

  constructor(bytes: Buffer) {
    this.#rest = bytes
  }

  get bytesLeft(): number {
    return this.#rest.length
  }

  id(): Id {
    return toHex(this.bytes(32))
  }

  amount(): bigint {
    return fromLittleEndian(this.bytes(16))
  }

  u64(): bigint {
    return this.bytes(8).readBigUInt64LE()
  }

  /** A time that a number cannot hold is later than any clock, and so is the largest that one can. */
  timeMs(): number {
    return Math.min(Number(this.u64()), Number.MAX_SAFE_INTEGER)
  }

  variant<Name>(names: readonly Name[]): Name {
    const name = names[this.bytes(1).readUInt8()]
    if (name === undefined) throw new RangeError('The variant is unknown.')
    return name
  }

  optional<Value>(read: () => Value): Value | undefined {
    return this.variant([false, true]) ? read() : undefined
  }

  optionalId(): Id | undefined {
    return this.optional(() => this.id())
  }

  /** Bytes behind their length. */
  sizedBytes(): Buffer {
    return this.bytes(this.bytes(4).readUInt32LE())
  }

  list<Item>(read: () => Item): Item[] {
    const items: Item[] = []
    for (let left = this.bytes(4).readUInt32LE(); left > 0; left--) items.push(read())
    return items
  }

  end(): void {
    if (this.#rest.length > 0) throw new RangeError('There are bytes after the last field.')
  }

  bytes(length: number): Buffer {
    if (this.#rest.length < length) throw new RangeError('A field is cut short.')
    const field = this.#rest.subarray(0, length)
    this.#rest = this.#rest.subarray(length)
    return field
  }
}
