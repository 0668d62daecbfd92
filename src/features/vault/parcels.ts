import { collect } from '../../base/store/blocks.ts'
import { parseWith } from '../../base/values/schemas.ts'
import type { Parcels } from '../../core/channel/parcels.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Storage } from '../../networks/logos/storage/port.ts'
import { parcelSchema, Transit } from './transit.ts'

const BLOCK_BYTES = 1024 * 1024

/** Parcels in the age format. One that is never discarded expires on the node, after 30 days by default. */
export function createParcels(core: Core, storage: Storage): Parcels {
  const transit = new Transit(core, storage)
  const stopping = core.background.signal
  return {
    put: (bytes) => transit.send(inBlocks(bytes), { signal: stopping }),
    get: async (parcel, signal = stopping) =>
      transit.receiveOnce(parseWith(parcelSchema, parcel, 'The parcel'), { signal }, collect),
    discard: ({ cid }) => storage.remove(cid),
  }
}

/** Other work gets a turn between blocks. */
function* inBlocks(bytes: Uint8Array): Generator<Uint8Array> {
  for (let offset = 0; offset < bytes.length; offset += BLOCK_BYTES) yield bytes.subarray(offset, offset + BLOCK_BYTES)
}
