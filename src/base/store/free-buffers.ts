import { MessageChannel } from 'node:worker_threads'

const { port1: nowhere } = new MessageChannel()
nowhere.close()

/**
 * Gives the memory of these buffers back now, and leaves them empty. The collector would wait until each thread had
 * 32 MiB of them. It works by moving them to a closed port, as Node 20 has no `ArrayBuffer.transfer`.
 */
export function freeBuffers(views: readonly Uint8Array[]): void {
  const buffers = new Set(views.flatMap(({ buffer }) => (buffer instanceof ArrayBuffer ? buffer : [])))
  nowhere.postMessage(null, [...buffers])
}
