import { setTimeout as sleep } from 'node:timers/promises'
import { cpuMs, type Lab, memoryMib, run } from './lab.ts'
import { ceilingRow, inTurns, type Row, ratioRow, timed, timeMs } from './measure.ts'

const IDLE_MS = 60_000
const emptyNode = timed(() => run(process.execPath, ['-e', '0']))

export async function startUp(lab: Lab): Promise<Row[]> {
  const owner = await lab.owner()
  const agent = await lab.up('running', ['--owner', owner.address, '--fund', '100'])
  const calls = await inTurns(
    { rounds: 50 },
    { emptyNode, call: timed(() => lab.cli(agent.home, 'call', 'meta.status')) },
  )
  await agent.stop()
  const starts = await inTurns(
    { rounds: 15 },
    {
      emptyNode,
      // Ready means that it has answered `meta.status` on its socket, with a balance.
      async start() {
        const starting = lab.up('running')
        const elapsedMs = await timeMs(() => starting)
        await (await starting).stop()
        return elapsedMs
      },
    },
  )
  const against = '`node -e 0`'
  return [
    ratioRow({
      work: '`agent call meta.status`',
      ours: calls.call,
      against,
      baseline: calls.emptyNode,
      target: { atMost: 2 },
    }),
    ratioRow({
      work: 'Start to ready',
      ours: starts.start,
      against,
      baseline: starts.emptyNode,
      target: { atMost: 10 },
    }),
  ]
}

/** With its owner connected, after it has answered once. */
export async function idle(lab: Lab): Promise<Row[]> {
  const owner = await lab.owner()
  const { address, pid } = await lab.up('idle', ['--owner', owner.address, '--fund', '100', '--offer', 'agent.echo=1'])
  await owner.pending({ agent: address })
  await sleep(15_000)
  const beforeMs = cpuMs(pid)
  await sleep(IDLE_MS)
  return [
    ceilingRow('Idle memory', memoryMib(pid, 'VmRSS'), 120, ' MiB'),
    ceilingRow('Idle use of one core', (100 * (cpuMs(pid) - beforeMs)) / IDLE_MS, 0.5, '%'),
  ]
}
