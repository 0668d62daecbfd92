const FORMAT_VERSION = 1
const HEADER_LENGTH_AT = 8
const ELF_MAGIC = '\x7fELF'

/**
 * Why these bytes are no RISC Zero binary, if they are not. One has `R0BF`, a version, a header behind its length, the
 * program's ELF behind its length, and then the kernel's ELF.
 */
export function flawOfBinary(binary: Buffer): string | undefined {
  const wordAt = (offset: number): number => (offset + 4 <= binary.length ? binary.readUInt32LE(offset) : binary.length)
  const isElfAt = (offset: number): boolean => binary.toString('latin1', offset, offset + 4) === ELF_MAGIC
  if (binary.length === 0) return 'empty'
  if (isElfAt(0)) return 'a bare ELF'
  if (binary.toString('latin1', 0, 4) !== 'R0BF') return 'not a RISC Zero program'
  const programAt = HEADER_LENGTH_AT + 4 + wordAt(HEADER_LENGTH_AT) + 4
  const kernelAt = programAt + wordAt(programAt - 4)
  const isWhole = wordAt(4) === FORMAT_VERSION && kernelAt > programAt && isElfAt(programAt) && isElfAt(kernelAt)
  return isWhole ? undefined : 'a damaged RISC Zero program, or one of an unknown format'
}
