/** Laid out as the RISC Zero toolchain does: a header, the program's length, the program, and then the kernel. */
export function programBinary(programBytes: number, kernelBytes = 32_264) {
  const head = Buffer.from('5230424601000000100000000100000008000000000005312e302e3000000000', 'hex')
  head.writeUInt32LE(programBytes, 28)
  return Buffer.concat([head, Buffer.alloc(programBytes, '\x7fELF'), Buffer.alloc(kernelBytes, '\x7fELF')])
}
