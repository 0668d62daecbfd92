import assert from 'node:assert/strict'
import { mkdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { formatBytes } from '../../src/base/values/size.ts'
import { type Lab, memoryMib, run } from './lab.ts'
import { ceilingRow, figure, inSeconds, plainRow, type Row, ratioRow, timeMs } from './measure.ts'

const MOST_RESIDENT_MIB = 256
const MOST_SPACE = 1.25
const ROUNDS = 5

/** A real folder of this machine: by default this project's packages. */
export function folder(lab: Lab): Promise<Row[]> {
  return besideRestic(lab, process.env.BENCH_FOLDER ?? 'node_modules')
}

/** About ten times the size. Copies of a smaller folder would not do, because both programs store them once. */
export async function hugeFolder(lab: Lab): Promise<Row[]> {
  const path = process.env.BENCH_HUGE_FOLDER
  return path ? besideRestic(lab, path) : [plainRow('A huge folder', 'skipped: name one in BENCH_HUGE_FOLDER')]
}

/** Each round has a new home and a new repository. Both programs run as a user starts them, with their defaults. */
async function besideRestic(lab: Lab, source: string): Promise<Row[]> {
  const program = process.env.RESTIC ?? 'restic'
  const version = await run(program, ['version']).catch(() => undefined)
  if (!version) return [plainRow('A folder', 'skipped: install restic, or name it in RESTIC')]
  const against = version.stdout.split(' ', 2).join(' ')
  const shell = async (script: string, ...args: string[]): Promise<string> =>
    (await run('sh', ['-ec', script, 'sh', ...args], { cwd: process.cwd() })).stdout
  const bytesIn = async (...paths: string[]): Promise<number> =>
    Number(await shell('du -sck "$@" | tail -1 | cut -f1', ...paths)) * 1024
  /** Starts with nothing waiting to be written, so that no run pays for the one before. */
  const cleanly = async (work: () => Promise<unknown>): Promise<number> => {
    await shell('sync')
    return timeMs(work)
  }
  /** The files are read just before, so that both programs find as many of them in memory. */
  const firstBackup = async (work: () => Promise<unknown>): Promise<number> => {
    await shell('tar -cf - -C "$1" . | wc -c', source)
    return cleanly(work)
  }

  const results: Record<string, number>[] = []
  let title = ''
  for (let round = 0; round < ROUNDS; round++) {
    const dir = join(lab.dir, `round-${round}`)
    await mkdir(dir)
    const agent = await lab.up(`round-${round}/agent`)
    const env = {
      ...lab.env,
      RESTIC_PASSWORD: 'bench',
      RESTIC_REPOSITORY: join(dir, 'repository'),
      RESTIC_CACHE_DIR: join(dir, 'cache'),
    }
    const restic = (...args: string[]) => run(program, ['--quiet', ...args], { env, cwd: source })
    const put = async (): Promise<void> => {
      const { files, size } = await lab.cli(agent.home, 'put', source, '--label', 'tree')
      title = `${figure(Number(files))} files, ${formatBytes(Number(size))}`
    }
    await restic('init')
    const first = { put: await firstBackup(put), backup: await firstBackup(() => restic('backup', '.')) }
    // The embedded node holds hard links to the kept copies, which `du` counts once.
    const space = { ours: await bytesIn(agent.home, lab.localDir), theirs: await bytesIn(env.RESTIC_REPOSITORY) }
    const again = { putAgain: await cleanly(put), backupAgain: await cleanly(() => restic('backup', '.')) }
    const get = await cleanly(() => lab.cli(agent.home, 'get', 'tree', join(dir, 'ours')))
    const restore = await cleanly(() => restic('restore', 'latest', '--target', join(dir, 'theirs')))
    assert.equal(await shell('diff -r --no-dereference "$1" "$2"', source, join(dir, 'ours')), '')
    results.push({ ...first, ...space, ...again, get, restore, memory: memoryMib(agent.pid, 'VmHWM') })
    await agent.call('storage.remove', { address: 'tree', all: true })
    await agent.stop()
    await rm(dir, { recursive: true })
  }

  const all = (name: string): number[] => results.map((result) => result[name] ?? Number.NaN)
  const speed = (work: string, ours: string, theirs: string, timesFaster: number): Row =>
    ratioRow({
      work: `${work}, ${title}`,
      ours: all(ours),
      against,
      baseline: all(theirs),
      show: inSeconds,
      target: { timesFaster },
    })
  return [
    speed('First backup', 'put', 'backup', 2),
    speed('Unchanged backup', 'putAgain', 'backupAgain', 2),
    speed('Restore', 'get', 'restore', 1),
    ratioRow({
      work: `Space, ${title}`,
      ours: all('ours'),
      against,
      baseline: all('theirs'),
      show: formatBytes,
      target: { atMost: MOST_SPACE },
    }),
    ceilingRow(`Peak memory, ${title}`, Math.max(...all('memory')), MOST_RESIDENT_MIB, ' MiB'),
  ]
}
