import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { expect, it, onTestFinished, vi } from 'vitest'
import { stopAgent } from '../../../src/doors/cli/lifecycle/down.ts'
import { ControlClient } from '../../../src/doors/control/client.ts'
import { KnownProcess } from '../../../src/doors/control/known-process.ts'
import { processFile, socketFile } from '../../../src/doors/control/protocol.ts'
import { tempDir } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'

it('every command says that the agent is suspended, none leaves a call behind, and `down` ends it', async () => {
  const home = testMachine().home('a')
  const { child, exited } = await home.up()
  const client = await ControlClient.connect(home.path)
  const waiting = client.request('watchSkills')
  child.kill('SIGSTOP')
  expect(await waiting).toMatchObject({ code: 'timeout', error: expect.stringContaining('may or may not') })

  for (const args of [
    ['doctor'],
    ['status'],
    ['health'],
    ['up'],
    ['up', '--detach'],
    ['configure', 'paused', 'true'],
  ]) {
    const { code, stdout, stderr } = await home.run(args)
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(`(process ${child.pid}) is suspended`)])
    expect(stdout + stderr).toContain(`\`agent down --home ${home.path}\``)
  }
  child.kill('SIGCONT')
  expect(await home.json('status')).toMatchObject({ paused: false })

  child.kill('SIGSTOP')
  expect(await home.json('down')).toEqual({ stopped: true })
  expect(await exited).toEqual([0, null])
})

it('`down` kills an agent that is stuck', async () => {
  const home = tempDir()
  writeFileSync(join(home, 'control.token'), 'token\n')
  const stuck = `process.on('SIGTERM', () => {})
    require('net').createServer().listen(process.argv[1], () => {
      console.log('listening')
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)
    })`
  const child = spawn(process.execPath, ['-e', stuck, socketFile(home)])
  onTestFinished(() => void child.kill('SIGKILL'))
  const exited = once(child, 'exit')
  await once(child.stdout, 'data')
  writeFileSync(processFile(home), recordOf(child.pid))

  const signals = vi.spyOn(process, 'kill')
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] })
  onTestFinished(() => void vi.useRealTimers())
  async function skipTimeUntil(hasHappened) {
    while (!hasHappened()) {
      vi.advanceTimersByTime(1000)
      await nextTurn()
    }
  }
  const refusals = []
  ControlClient.connect(home).catch(({ message }) => refusals.push(message))
  await skipTimeUntil(() => refusals.length > 0)
  expect(refusals[0]).toContain(`(process ${child.pid}) does not answer. Nothing was done.`)

  const stopping = stopAgent(home)
  await skipTimeUntil(() => signals.mock.calls.some(([, signal]) => signal === 'SIGKILL'))
  expect([await stopping, await exited]).toEqual([true, [null, 'SIGKILL']])
})

it("`down` signals no process that only has the agent's id", async () => {
  const home = testMachine().home('a')
  await (await home.up()).kill()
  const bystander = spawn('sleep', ['600'])
  onTestFinished(() => void bystander.kill('SIGKILL'))
  bystander.kill('SIGSTOP')
  const record = readFileSync(processFile(home.path), 'utf8')
  writeFileSync(processFile(home.path), record.replace(/^\d+/, String(bystander.pid)))

  expect(await home.json('down')).toEqual({ stopped: false })
  expect(KnownProcess.withId(bystander.pid).state).toBe('suspended')
})

function recordOf(pid) {
  const startTime = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ')[21]
  return `${pid} ${readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()} ${startTime}\n`
}
