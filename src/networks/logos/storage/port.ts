export type TransferOptions = { signal?: AbortSignal; onProgress?: (doneBytes: number, totalBytes: number) => void }
export type DownloadOptions = TransferOptions & { maxBytes?: number }

/** What anyone can learn of a stored file. */
export type Manifest = { cid: string; name: string; size: number }

/** Whether other nodes can fetch from this one. A node that is `alone` knows of no other. */
export type Reach = 'direct' | 'relayed' | 'unreachable' | 'alone' | 'unknown'

/** Logos Storage. Everything stored is public, the file's name included, so only ciphertext goes in. */
export interface Storage {
  /** Returns the CID. The same bytes under the same file name give the same CID, and renew its expiry. */
  upload(path: string, options?: TransferOptions): Promise<string>
  /** Refuses content over `maxBytes` before fetching it. After a failure, `path` may hold part of the content. */
  download(cid: string, path: string, options?: DownloadOptions): Promise<void>
  /** Removes this node's copy only, if it has one. */
  remove(cid: string): Promise<void>
  /** Whether this node has the manifest. Only a full read proves that it has the content. */
  has(cid: string): Promise<boolean>
  /** Everything on this node, whoever stored it. */
  list(): Promise<Manifest[]>
  space(): Promise<{ quotaBytes: number; usedBytes: number }>
  /** What the node has found by asking its peers to connect to it. */
  reach(): Promise<Reach>
}
