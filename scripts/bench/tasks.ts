import assert from 'node:assert/strict'
import { closeSync, fsyncSync, openSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { officialEcho } from './a2a-client.ts'
import { echo, type Lab } from './lab.ts'
import { ceilingRow, figure, inTurns, perSecond, type Row, speedRow, timed, timeMs } from './measure.ts'

/** Each side is two processes: a server, and this one as its client. */
export async function throughput(lab: Lab): Promise<Row[]> {
  const stock = await officialEcho((await lab.start([fileURLToPath(new URL('stock-server.js', import.meta.url))])).line)
  const seller = await lab.up('seller', ['--offer', 'agent.echo=0'])
  const buyer = await lab.agent('buyer')
  const concurrencies = [1, 8, 32, 256]
  const { ours, ...stocks } = await inTurns<string>(
    { rounds: 5 },
    {
      ...Object.fromEntries(concurrencies.map((inFlight) => [inFlight, () => perSecond(3000, inFlight, stock)])),
      ours: () => perSecond(10_000, 256, () => echo(buyer.call, seller.address)),
    },
  )
  const [inFlight, best] = Object.entries(stocks).reduce((a, b) => (b[1] > a[1] ? b : a))
  const baseline = `the A2A SDK over HTTP, ${inFlight} in flight: ${figure(best, '/s')}`
  return [speedRow('Free echo tasks, 256 in flight', figure(Number(ours), '/s'), baseline, Number(ours) / best, 2)]
}

export async function latency(lab: Lab): Promise<Row[]> {
  const owner = await lab.owner()
  const seller = await lab.up('seller', ['--offer', 'agent.echo=0', '--owner', owner.address, '--fund', '1000000'])
  const buyer = await lab.agent('buyer')
  await owner.use(seller.address)
  const file = openSync(join(lab.dir, 'appended'), 'a')
  lab.atEnd(() => closeSync(file))
  const page = Buffer.alloc(4096, 1)

  const { fsync, task, approval } = await inTurns(
    { rounds: 300 },
    {
      fsync: timed(() => writeSync(file, page) && fsyncSync(file)),
      task: timed(() => echo(buyer.call, seller.address)),
      // From the owner's signing to the agent's word that the approval is on its disk. The payment follows.
      async approval() {
        const id = String((await seller.call('wallet.send', { recipient: buyer.address, amount: 1 })).approval_id)
        await owner.terms(id)
        const elapsedMs = await timeMs(() => owner.approve(id))
        assert.equal(((await owner.outcome(id)) as { status: string }).status, 'executed')
        await buyer.call('wallet.balance')
        return elapsedMs
      },
    },
  )
  const bound = [4 * fsync + 5, ' ms', `one fsync, f: ${figure(fsync, ' ms')}; the target is 4f + 5 ms`] as const
  return [ceilingRow('One task, p50', task, ...bound), ceilingRow('One approval round trip, p50', approval, ...bound)]
}
