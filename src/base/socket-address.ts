import { closeSync, openSync } from 'node:fs'
import { basename, dirname } from 'node:path'

/** A socket's path must fit in the kernel's `sun_path`, and Node would cut a longer one short without a word. */
const LONGEST_SOCKET_PATH = 100

export type SocketAddress = { path: string; release(): void }

/** The address of a Unix socket. One that is too long goes through a descriptor of its folder, until it is released. */
export function socketAddress(file: string): SocketAddress {
  if (Buffer.byteLength(file) <= LONGEST_SOCKET_PATH) return { path: file, release() {} }
  const descriptor = openSync(dirname(file), 'r')
  return { path: `/proc/self/fd/${descriptor}/${basename(file)}`, release: () => closeSync(descriptor) }
}
