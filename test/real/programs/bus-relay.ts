// Takes the agent's place as our plugin's child, and passes the frames of the module bus to and from a test's process.
import { createConnection } from 'node:net'
import { createInterface } from 'node:readline'
import { openBridge } from '../../../src/doors/module/bridge.ts'

const bridge = openBridge()
const test = createConnection(process.env.TEST_BUS_SOCKET)
createInterface({ input: test }).on('line', (line) => bridge.send(...JSON.parse(line)))
for (const kind of ['moduleReply', 'moduleEvent', 'moduleReloaded']) {
  bridge.on(kind, (...frame) => test.write(`${JSON.stringify([kind, ...frame])}\n`))
}
