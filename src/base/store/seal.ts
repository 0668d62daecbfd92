import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'

// Checking a database reads all of it. So a large one that was closed in good order gets a seal, and the next start
// skips the check if the file has not been touched since. A crash, or damage met while running, leaves no seal.

/** Up to this size, the check costs too little to skip. */
const ALWAYS_CHECKED_BYTES = 8 * 1024 * 1024

const sealPath = (path: string): string => `${path}.seal`

/** Any write to the file, and any copy of it, changes this. */
function fingerprint(path: string): string | undefined {
  const { ino, size, ctimeNs } = statSync(path, { bigint: true })
  return size > ALWAYS_CHECKED_BYTES ? `${ino} ${size} ${ctimeNs}\n` : undefined
}

export function leaveSeal(path: string): void {
  try {
    const seal = fingerprint(path)
    if (seal) writeFileSync(sealPath(path), seal, { mode: 0o600 })
  } catch {
    // Without a seal the next start only takes longer.
  }
}

/** Removes the seal, and says whether it was intact. */
export function takeSeal(path: string): boolean {
  try {
    const seal = readFileSync(sealPath(path), 'utf8')
    rmSync(sealPath(path))
    return seal === fingerprint(path)
  } catch {
    return false
  }
}
