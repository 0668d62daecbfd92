import { readConfiguration } from '../../../agent/flags.ts'
import { defaultFolder, readHomeRecord } from '../../../base/store/home.ts'
import type { Address } from '../../../base/values/address.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { ControlClient } from '../../control/client.ts'
import { runConsole } from '../console/console.ts'
import type { Invocation } from '../invocation.ts'
import { summarise } from '../lifecycle/greeting.ts'
import { serve } from '../lifecycle/serve.ts'
import { openSession } from '../owner/session.ts'

const FIRST_SETTINGS = { per_tx_limit: '50 LEZ', per_period_limit: '500 LEZ' }
const PLAY_MONEY = '1000 LEZ'

/** A funded agent on the local network, with the person at the terminal as its owner. */
export async function tryAgent(invocation: Invocation): Promise<void> {
  const { home, output } = invocation
  const given = { ...readConfiguration(process.env), network: 'local' as const }
  const ownerHome = home === defaultFolder('agent') ? defaultFolder('owner') : `${home}-owner`
  const known = await readHomeRecord(home)
  const connection = { localDir: given.connection.localDir ?? known?.connection.localDir }
  const owner = await openSession({ home: ownerHome, network: 'local', connection, passphrase: given.passphrase })
  const interactive = process.stdin.isTTY && process.stdout.isTTY && !output.json

  async function welcome(): Promise<void> {
    let status = await invocation.result<JsonObject>('meta.status')
    if (status.owner === null) {
      await invocation.result('meta.configure', { key: 'owner', value: owner.address })
      status = { ...status, owner: owner.address }
    }
    await owner.use(status.address as Address)
    const steps = nextSteps(home, ownerHome)
    output.result(status, `${status.name} is running.\n\n${summarise(status, home)}\n\n${steps}\n`)
    if (interactive) await runConsole(owner)
  }

  const running = await ControlClient.find(home)
  running?.close()
  if (running) return welcome().finally(owner.close)
  const configuration = known
    ? given
    : { ...given, fund: given.fund ?? PLAY_MONEY, settings: { ...FIRST_SETTINGS, ...given.settings } }
  await serve(home, configuration, async ({ stop }) => {
    await welcome().finally(owner.close)
    if (interactive) stop()
  }).finally(owner.close)
}

function nextSteps(home: string, ownerHome: string): string {
  const [agent, owner] = home === defaultFolder('agent') ? ['', ''] : [` --home ${home}`, ` --home ${ownerHome}`]
  return [
    'Next, in another terminal:',
    `  npx agent call storage.upload '{"label":"note","data":"hello"}'${agent}`,
    `  npx agent configure per_tx_limit 100LEZ${agent}    # this loosens a limit, so it waits for the owner`,
    `  npx agent owner pending${owner}`,
    `  npx agent owner approve ID${owner}`,
    '  npx agent demo    # six use cases, with several agents',
  ].join('\n')
}
