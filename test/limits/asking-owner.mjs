// An owner in a process of its own, so that making a flood does not hold it up. It prints its address, reads the
// agent's, and then asks for the inbox's latest position until it is killed.
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { setTimeout as pause } from 'node:timers/promises'
import { openOwner } from '../../dist/js/index.js'

const owner = await openOwner({ home: 'owner', connection: { localDir: process.env.AGENT_LOCAL_DIR } })
process.send(owner.address)
const [{ address, pid }] = await once(process, 'message')
const busyMs = () => Number.parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8'), 10) / 1e6
for (;;) {
  const [askedMs, busyBeforeMs] = [performance.now(), busyMs()]
  const { result } = await owner.call('messaging.inbox', { limit: 1 }, { agent: address, timeoutMs: 120_000 })
  const position = result.messages[0]?.position ?? 0
  process.send({ position, waitMs: performance.now() - askedMs, agentBusyMs: busyMs() - busyBeforeMs })
  await pause(50)
}
