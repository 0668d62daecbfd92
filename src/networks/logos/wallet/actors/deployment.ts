// A program is stored in segments, each in an account of its own and written from the last to the first, and then in a
// header, whose account is the program's id (lee/state_machine/core/src/program_loader.rs).
import { fromHex, type Id, sha256 } from '../ids.ts'
import { SEGMENT_BYTES } from '../releases/0.5.ts'
import type { Size } from './fees.ts'
import { TRANSFER } from './fees.ts'
import { type Keys, keysOf } from './keys.ts'
import type { Parts } from './parts.ts'
import { bytesHex, type Call, type Evidence, PROGRAM_LOADER } from './transaction.ts'

/** The loader burns one unit of gas for each byte that it reads. */
const loaderGas = (bytes: number): bigint => BigInt(1_000_000 + 2 * bytes)

export type LoaderStep = { keys: Keys; call: Call; gas: bigint }

function segmentsOf(code: string): string[] {
  const length = 2 * SEGMENT_BYTES
  const count = Math.ceil(code.length / length)
  return Array.from({ length: count }, (_, place) => code.slice(place * length, (place + 1) * length))
}

/** The size of all the transactions together. */
export function deploymentSize(code: string): Size {
  const [segments, bytes] = [segmentsOf(code).length, code.length / 2]
  const gas = BigInt(segments) * loaderGas(SEGMENT_BYTES) + loaderGas(bytes)
  return { gas, bytes: bytes + (segments + 1) * TRANSFER.bytes }
}

/** The accounts follow from the spend's key and the code, so a deployment goes on where a lost home left it. */
function keysAt({ derive }: Parts, key: string, code: string, place: number | 'header'): Keys {
  return keysOf(fromHex(derive(`program/${key}/${sha256(code)}/${place}`)))
}

function loaderCall(account: Id, data: string, evidence: Evidence[]): Call {
  const root = { account, program: PROGRAM_LOADER }
  return { root, actors: [{ ...root, signs: true }], data, evidence }
}

/** In the order in which they must be written. */
export function* segmentSteps(parts: Parts, key: string, code: string): Generator<LoaderStep> {
  let next = '00'
  for (const [place, segment] of [...segmentsOf(code).entries()].reverse()) {
    const keys = keysAt(parts, key, code, place)
    yield { keys, call: loaderCall(keys.id, `00${bytesHex(segment)}${next}`, []), gas: loaderGas(SEGMENT_BYTES) }
    next = `01${keys.id}`
  }
}

/** Its last byte makes the program immutable. */
export function headerStep(parts: Parts, key: string, code: string, mark: Evidence): LoaderStep {
  const keys = keysAt(parts, key, code, 'header')
  const call = loaderCall(keys.id, `01${keysAt(parts, key, code, 0).id}01`, [mark])
  return { keys, call, gas: loaderGas(code.length / 2) }
}
