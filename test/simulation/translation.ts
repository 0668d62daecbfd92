// The people and the invariants speak of LEZ, whichever rail a run is on.
import type { Machine } from './machine.ts'
import type { World } from './world.ts'

/** The call that does on the run's rail what the people ask for in the words of LEZ. */
export function translate(world: World, skill: string, params): [string, object] {
  const { rail, agents, profiles } = world
  if (skill === 'wallet.balance') return [rail.skills.balance, {}]
  if (skill === 'agent.task') return [skill, { ...params, max_price: rail.maxPrice }]
  if (skill === 'wallet.send') {
    const isMeant = ({ name, address }) =>
      [address, profiles[name].npk, profiles[name].deposit].some((id) => params.recipient.includes(id))
    const recipient = rail.recipientFor(agents.find(isMeant), params.recipient)
    return [rail.skills.send, { ...params, asset: rail.asset, recipient }]
  }
  if (!params.skill || !params.params) return [skill, params]
  const [inner, innerParams] = translate(world, params.skill, params.params)
  return [skill, { ...params, skill: inner, params: innerParams }]
}

/** A result in the shape that it has for LEZ. */
export async function translateBack({ rail }: World, machine: Machine, skill: string, result) {
  const isOfRail = ({ asset }) => asset === rail.asset
  if (skill === 'wallet.balance') return result.balances.find(isOfRail)
  if (skill === 'wallet.history') return { transactions: result.transactions.filter(isOfRail) }
  if (skill !== 'meta.status') return result
  const { available, pending } = await machine.ask('wallet.balance')
  return { ...result, available, pending_payments: result.evm?.pending_payments ?? Number(pending !== '0') }
}
