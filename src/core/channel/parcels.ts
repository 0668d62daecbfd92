import * as z from 'zod'

/** Where to find encrypted bytes on Logos Storage, and the secret that opens them. */
export const parcelSchema = z.object({ cid: z.string(), key: z.string(), size: z.number() })
export type Parcel = z.infer<typeof parcelSchema>

/** Carries what is too large for a network message through Logos Storage, encrypted under a key of its own. */
export interface Parcels {
  /** The parcel stays available for at least 7 days, or until it is discarded. */
  put(bytes: Uint8Array): Promise<Parcel>
  /** Rejects unless the content is whole, authentic and `size` bytes long. */
  get(parcel: Parcel, signal?: AbortSignal): Promise<Uint8Array>
  discard(parcel: Parcel): Promise<void>
}
