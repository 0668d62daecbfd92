// A child for the shim that echoes, dies, garbles the stream and ignores SIGTERM, each when it is told to.
import { createRequire } from 'node:module'
import { Socket } from 'node:net'

const { attach, encode, decoder } = createRequire(import.meta.url)('../../agent_bridge.node')
const socket = new Socket({ fd: attach() })
const methods = {
  echo: (id, text) => socket.write(encode('reply', id, text)),
  exit: () => process.exit(1),
  garble: () => socket.write(Buffer.alloc(16, 0xff)),
  relay: (id) => socket.write(encode('moduleCall', id, 'other_module', 'method', '[]', '1000')),
  hang: () => process.on('SIGTERM', () => {}),
}
socket.on(
  'data',
  decoder((kind, id, first, second) => (kind === 'call' ? methods[first](id, second) : methods.echo(id, first))),
)
