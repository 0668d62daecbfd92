import type { Agent } from '../../agent/agent.ts'
import { type Clock, SECOND_MS, within } from '../../base/async/clock.ts'
import { formatAmount } from '../../base/values/amount.ts'
import { hasCode, messageOf } from '../../base/values/errors.ts'
import type { Finding } from '../../core/gate/core.ts'
import { LocalBus } from '../../networks/embedded/bus.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import { GOING_LIVE } from '../../networks/logos/going-live.ts'
import { readMembershipPayer } from '../../networks/logos/membership.ts'
import { ModuleStorage } from '../../networks/logos/storage/module-storage.ts'
import type { Reach, Storage } from '../../networks/logos/storage/port.ts'
import { VITAL_PARTS, type VitalPart } from './checkup.ts'
import { memoryFinding, readMemory } from './memory.ts'

const MODULE_WAIT_MS = 5 * SECOND_MS

const OPEN_PORT = "Give the node a fixed listen-port, and open that port in this machine's firewall and router."
const REACH_FINDINGS: Record<Reach, Omit<Finding, 'check'>> = {
  direct: { state: 'ok', detail: 'Other storage nodes have connected to this one.' },
  relayed: { state: 'ok', detail: 'Other storage nodes can reach this one, though only through a relay.' },
  unreachable: {
    state: 'warning',
    detail: 'Other storage nodes cannot connect to this one, so nobody else can fetch its files.',
    mend: OPEN_PORT,
  },
  alone: {
    state: 'warning',
    detail: 'The storage node knows no other node, so nobody else can fetch its files.',
    mend: "Check this machine's connection, and the node's network or bootstrap-node.",
  },
  unknown: {
    state: 'warning',
    detail: 'The storage node has not said whether others can connect to it. One that can tell needs a few minutes.',
    mend: `Fetch a file from another machine. If that fails: ${OPEN_PORT}`,
  },
}

/** The parts that this agent was set up to have. Outside Logos Core it has no wallet, and storage only by URL. */
export function vitalPartsOf(agent: Agent): readonly VitalPart[] {
  if (agent.core.network === 'local' || isHosted(agent)) return VITAL_PARTS
  return usesStandaloneStorage(agent) ? ['messaging', 'storage'] : ['messaging']
}

/** Adds the findings about the machine and the public network, which belong to no feature. */
export function addStackChecks(agent: Agent): void {
  const { core, network } = agent
  // In front, because `checkVitals` stops once the vital parts have answered.
  if (isHosted(agent) || usesStandaloneStorage(agent)) core.checks.unshift(() => checkReach(network.storage))
  if (!isHosted(agent)) return
  core.checks.unshift(async () => [memoryFinding(await readMemory())])
  core.checks.unshift(async () => [await checkWalletModule(network.bus, core.clock)])
  core.checks.push(async () => [await membershipPayment(network.bus)])
}

function isHosted({ core, network }: Agent): boolean {
  return core.network === 'logos' && !(network.bus instanceof LocalBus)
}

function usesStandaloneStorage({ network }: Agent): boolean {
  return !(network.storage instanceof ModuleStorage)
}

/** The wallet reads blocks from the sequencer, and so can go a long time without noticing that its module has died. */
async function checkWalletModule(bus: ModuleBus, clock: Clock): Promise<Finding> {
  const check = 'wallet module'
  const { walletModule } = GOING_LIVE
  try {
    await within(clock, MODULE_WAIT_MS, bus.methods(walletModule), `${walletModule} is too busy to answer.`)
    return { check, state: 'ok', detail: `${walletModule} answers.` }
  } catch (error) {
    const detail = messageOf(error)
    if (!hasCode(error, 'timeout')) return { check, state: 'failed', detail }
    return { check, state: 'warning', detail, mend: 'Wait. A proof holds it for many minutes.' }
  }
}

async function checkReach(storage: Storage): Promise<Finding[]> {
  // The vault's own finding reports a node that does not answer.
  const reach = await storage.reach().catch(() => undefined)
  return reach ? [{ check: 'storage reach', ...REACH_FINDINGS[reach] }] : []
}

/** Where a membership is paid. Whether the node has one is the messaging finding's business. */
export async function membershipPayment(bus: ModuleBus): Promise<Finding> {
  const { payerModule, advised, spent } = GOING_LIVE.membership
  const price = `A rate-limit membership on logos.test costs about ${formatAmount(spent)}.`
  const payer = await readMembershipPayer(bus, MODULE_WAIT_MS).catch(() => undefined)
  const where = payer
    ? `To get one, send ${formatAmount(advised)} to ${payer}, which is the messaging node's own account.`
    : `${payerModule} pays for it, and is not loaded or has no account yet.`
  return { check: 'membership price', state: 'ok', detail: `${price} ${where}` }
}
