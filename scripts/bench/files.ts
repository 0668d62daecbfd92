import assert from 'node:assert/strict'
import { rm } from 'node:fs/promises'
import { join } from 'node:path'
import { type Lab, memoryMib, run } from './lab.ts'
import { ceilingRow, inSeconds, inTurns, type Row, ratioRow, type Samples, timeMs } from './measure.ts'

const MOST_RESIDENT_MIB = 220

async function prepare(lab: Lab, gib: number) {
  const shell = (script: string): Promise<{ stdout: string }> => run('sh', ['-ec', script], { cwd: lab.dir })
  await shell(`head -c ${gib}G /dev/zero | openssl enc -chacha20 -pbkdf2 -k "$$" | head -c ${gib}G > plain`)
  const agent = await lab.up('agent')
  /** Starts with nothing waiting to be written, so that no run pays for the one before. */
  const cleanly = async (work: () => Promise<unknown>): Promise<number> => {
    await rm(join(lab.dir, 'copy'), { force: true })
    await shell('sync')
    return timeMs(work)
  }
  let address: string | undefined
  const upload = async (): Promise<number> => {
    if (address) await agent.call('storage.remove', { address })
    return cleanly(async () => {
      address = String((await lab.cli(agent.home, 'put', join(lab.dir, 'plain'))).address)
    })
  }
  const download = async (): Promise<number> => {
    const elapsedMs = await cleanly(() => lab.cli(agent.home, 'get', String(address), join(lab.dir, 'copy')))
    assert.equal((await shell('cmp plain copy')).stdout, '')
    return elapsedMs
  }
  const memory = (): Row =>
    ceilingRow(`Peak memory, ${gib} GiB up and down`, memoryMib(agent.pid, 'VmHWM'), MOST_RESIDENT_MIB, ' MiB')
  return { shell, cleanly, upload, download, memory }
}

export async function files(lab: Lab): Promise<Row[]> {
  const { shell, cleanly, upload, download, memory } = await prepare(lab, 1)
  await shell('age-keygen -o key 2> /dev/null; age-keygen -y key > recipient')
  const stock = (step: string, output: string) => async (): Promise<number> => {
    await rm(join(lab.dir, output), { force: true })
    return cleanly(() => shell(`${step}; openssl dgst -sha256 sealed; sync ${output}`))
  }
  const times = await inTurns(
    { rounds: 5, warmUp: 1 },
    {
      seal: stock('age -R recipient -o sealed plain', 'sealed'),
      upload,
      open: stock('age -d -i key -o copy sealed', 'copy'),
      download,
    },
  )
  const against = '`age`, `openssl dgst`, `sync`'
  const row = (work: string, ours: Samples, baseline: Samples): Row =>
    ratioRow({ work, ours, against, baseline, show: inSeconds, target: { timesFaster: 1.5 } })
  return [
    row('`agent put`, 1 GiB', times.upload, times.seal),
    row('`agent get`, 1 GiB', times.download, times.open),
    memory(),
  ]
}

export async function hugeFile(lab: Lab): Promise<Row[]> {
  const { upload, download, memory } = await prepare(lab, 10)
  await upload()
  await download()
  return [memory()]
}
