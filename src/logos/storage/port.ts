export type TransferOptions = { signal?: AbortSignal; onProgress?: (doneBytes: number, totalBytes: number) => void }

/** Logos Storage. Everything stored is public, the file's name included, so only ciphertext goes in. */
export interface Storage {
  /** Returns the CID. The same bytes under the same file name give the same CID, and renew its expiry. */
  upload(path: string, options?: TransferOptions): Promise<string>
  /** Refuses content over `maxBytes` before fetching it. After a failure, `path` may hold part of the content. */
  download(cid: string, path: string, options?: TransferOptions & { maxBytes?: number }): Promise<void>
  /** Removes this node's copy only. */
  remove(cid: string): Promise<void>
  space(): Promise<{ quotaBytes: number; usedBytes: number }>
}
