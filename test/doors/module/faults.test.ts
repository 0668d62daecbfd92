import { execFileSync } from 'node:child_process'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { parseId } from '../../../src/networks/logos/wallet/ids.ts'
import { tempDir } from '../../support/core.ts'
import { childrenOf, stageRuntime, startModuleHost, TEST_HOST } from '../../support/module-host.ts'
import { installStockModules, STOCK_MODULES, stockNetwork } from '../../support/stock-modules.ts'

const SOMEONE = `${'ab'.repeat(32)}:${'01'.repeat(1184)}`
const call = async (caller, method, ...args) => JSON.parse(await caller.call('agent', method, args))
const hasEnded = (pid) => !existsSync(`/proc/${pid}`) || readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') Z')

async function loadedAgent(env = {}) {
  const host = await startModuleHost({ env: { AGENT_NETWORK: 'local', ...env } })
  await host.load('agent')
  return host
}

/** An agent with 100 in a wallet that is a module of its own. */
async function fundedBesideStockModules(moreEnv = {}) {
  const dir = tempDir()
  const modulesDir = join(dir, 'modules')
  stageRuntime(join(modulesDir, 'agent'))
  await installStockModules(modulesDir)
  const { chain, env } = await stockNetwork(join(dir, 'network'))
  const host = await startModuleHost({
    modulesDir,
    env: { ...env, AGENT_PER_TX_LIMIT: '50', ...moreEnv },
  })
  for (const name of [...STOCK_MODULES, 'agent']) await host.load(name)
  const { result } = await call(host, 'invokeSkillJson', 'wallet.address')
  chain.mint(parseId(result.public_account.replace('Public/', '')), 100n)
  await expect.poll(() => call(host, 'wallet_balance')).toMatchObject({ result: { available: '100' } })
  return host
}

describe('the module in its host', () => {
  it('lives on when its caller or its Node child is killed in mid-call, and takes the child along when it dies', async () => {
    const host = await loadedAgent({ AGENT_FUND: '100', AGENT_PER_TX_LIMIT: '50', AGENT_LOCAL_PROOF_MS: '600000' })
    const status = async () => (await call(host, 'meta_status')).result
    const { pid, address } = await status()

    const doomed = host.connect()
    const abandoned = call(doomed, 'wallet_send', SOMEONE, 1).catch((error) => error.code)
    await expect.poll(status).toMatchObject({ pending_payments: 1 })
    await doomed.kill()
    expect(await abandoned).toBe('interrupted')
    expect(await status()).toMatchObject({ pid })

    const cutShort = call(host.connect(), 'wallet_send', SOMEONE, 2)
    await expect.poll(status).toMatchObject({ pending_payments: 2 })
    process.kill(pid, 'SIGKILL')
    expect(await cutShort).toMatchObject({ ok: false, code: 'interrupted' })
    const restarted = await status()
    expect(restarted).toMatchObject({ address, pending_payments: 2 })
    expect(childrenOf(host.pid('agent'))).toEqual([restarted.pid])

    await host.unload('agent', 'SIGKILL')
    await expect.poll(() => hasEnded(restarted.pid)).toBe(true)
  })

  it('answers a slow call in full when no other caller waits', async () => {
    const host = await loadedAgent({ AGENT_FUND: '100', AGENT_PER_TX_LIMIT: '50', AGENT_LOCAL_PROOF_MS: '1500' })
    expect((await call(host, 'wallet_send', SOMEONE, 7)).result).toMatchObject({ status: 'executed', amount: '7' })
    expect(host.events.map(({ event }) => event)).not.toContain('__logos_call_complete__')
  })

  it('lets a slow call step aside, saying only its state, when another caller waits', async () => {
    const host = await fundedBesideStockModules()
    const [wallet] = childrenOf(host.pid('lez_core'))
    process.kill(wallet, 'SIGSTOP')
    const slow = call(host, 'wallet_send', SOMEONE, 13)
    const status = await call(host, 'meta_status').finally(() => process.kill(wallet, 'SIGCONT'))
    expect(status.result).toMatchObject({ pending_payments: 1 })
    const { result } = await slow
    expect(result).toEqual({ status: 'executed', job_id: expect.any(String) })
    const job = await call(host, 'invokeSkillJson', 'meta.job', JSON.stringify({ job_id: result.job_id }))
    expect(job.result.reply.result).toMatchObject({ amount: '13' })
    expect(host.events.map(({ event }) => event)).toContain('__logos_call_complete__')
    expect(JSON.stringify(host.events)).not.toMatch(/amount|abab/)
  })

  it("keeps a release launcher's settings from its Node child", async () => {
    const launcher = { LD_PRELOAD: 'libm.so.6', LD_LIBRARY_PATH: tempDir(), __BUNDLE_REAL_EXE: TEST_HOST }
    const host = await loadedAgent({ ...launcher, LD_PRELOAD_NOTE: 'kept' })
    const variablesOf = (pid) => readFileSync(`/proc/${pid}/environ`, 'utf8').match(/(?<=^|\0)(LD_|__BUNDLE)\w+/g)
    const { pid } = (await call(host, 'meta_status')).result
    expect(variablesOf(host.pid('agent'))).toEqual(expect.arrayContaining(Object.keys(launcher)))
    expect(variablesOf(pid)).toEqual(['LD_PRELOAD_NOTE'])
  })

  it("takes no refusal of a host's for a result", async () => {
    const host = await loadedAgent({ TEST_HOST_DENY: 'agent.skillsJson' })
    for (const [method, args, cause] of [
      ['skillsJson', [], "The host's access policy refuses calls of agent.skillsJson (not_authorised)."],
      ['noSuchMethod', [], 'agent refused noSuchMethod: there is no such method'],
      ['health', ['extra'], 'agent has no method health with 1 arguments.'],
    ]) {
      await expect(host.call('agent', method, args)).rejects.toMatchObject({ code: 'unsupported', message: cause })
    }
    expect(await call(host, 'health')).toEqual({ ok: true })
  })

  it('makes no agent for a host that only wants the owner role', async () => {
    const host = await loadedAgent()
    expect(await call(host, 'health')).toEqual({ ok: true })
    expect(await call(host, 'ownerJson', 'state', '{}')).toEqual({
      ok: true,
      result: { stage: 'new', asks_network: false },
    })
    expect(await host.call('agent', 'collectOpenMetricsText')).toBe('# EOF\n')
    expect(existsSync(join(host.stateDir('agent'), 'agent.db'))).toBe(false)
  })

  it('does not undo a later setting with a variable at a restart', async () => {
    const host = await loadedAgent({ AGENT_PER_TX_LIMIT: '50' })
    expect((await call(host, 'meta_status')).result).toMatchObject({ per_tx_limit: '50' })
    await call(host, 'meta_configure', 'per_tx_limit', 5)
    await host.unload('agent')
    await expect(host.call('agent', 'health')).rejects.toMatchObject({ code: 'unavailable' })
    await host.load('agent')
    await expect.poll(() => call(host, 'meta_status')).toMatchObject({ result: { per_tx_limit: '5' } })
  })

  it('takes 1 MiB of arguments and no more, and can be timed against a native no-op', async () => {
    const host = await loadedAgent()
    const echo = (bytes) =>
      call(host, 'invokeSkillJson', 'storage.upload', `{"label":"a","data":"${'x'.repeat(bytes - 23)}"}`)
    expect(await echo(2 ** 20)).toMatchObject({ ok: true })
    expect(await echo(2 ** 20 + 1)).toMatchObject({ code: 'limit_exceeded' })
    await expect(host.call('agent', 'messaging_join', [7])).rejects.toMatchObject({ code: 'unsupported' })
    const timed = JSON.parse(execFileSync(TEST_HOST, ['time', 'agent', 'meta_status', '20'], { env: host.env }))
    expect(timed.result).toEqual({ method_us: expect.any(Number), no_op_us: expect.any(Number) })
  })

  it('pays once when the wallet module is killed and loaded again between a transfer and its reply', async () => {
    const stall = join(tempDir(), 'stall')
    const host = await fundedBesideStockModules({ TEST_STOCK_STALL: stall })
    writeFileSync(stall, '')
    const sending = call(host.connect(), 'wallet_send', SOMEONE, 10)
    await expect.poll(() => existsSync(stall)).toBe(false)
    await host.unload('lez_core', 'SIGKILL')
    expect(await call(host, 'meta_status')).toMatchObject({ ok: true })
    await host.load('lez_core')
    expect((await sending).result.status).toMatch(/executed|running/)
    await expect.poll(() => call(host, 'wallet_balance')).toMatchObject({ result: { balance: '90', available: '90' } })
  })
})
