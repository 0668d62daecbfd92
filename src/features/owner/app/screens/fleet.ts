import * as z from 'zod'
import { AgentError } from '../../../../base/values/errors.ts'
import { fleetOutput, onEach } from '../../device/fleet.ts'
import { knownAgentOutput } from '../../results.ts'
import type { Action, Screen } from './remote.ts'
import type { Button, Row } from './shapes.ts'
import { capitalised, counted, joined, money } from './words.ts'

function pauseButton(label: string, paused: boolean, only?: string): Button {
  return { label, step: { action: 'pause', given: { paused, only } } }
}

export const fleet: Screen = async (remote) => {
  const agents = fleetOutput().parse(await remote.device('fleet'))
  const rows = agents.map((agent): Row => {
    const { address } = agent
    const title = agent.name || address
    const open: Button = { label: 'Open', agent: address, screen: 'Overview' }
    if ('error' in agent) return { title, detail: address, state: 'No answer', tone: 'bad', buttons: [open] }
    const { status, pending, problems } = agent
    const detail = joined(address, pending.length > 0 && `${counted(pending.length, 'request')} waiting`)
    if (status.role === 'approver') return { title, detail, state: 'You approve', tone: 'quiet', buttons: [open] }
    return {
      title,
      detail,
      value: typeof status.balance === 'string' ? money(status.balance) : undefined,
      state: capitalised(problems.join(', ') || 'running'),
      tone: problems.length > 0 ? 'waiting' : 'good',
      buttons: [open, pauseButton(status.paused ? 'Resume' : 'Pause', !status.paused, address)],
    }
  })
  const waiting = agents.flatMap((agent) =>
    ('error' in agent ? [] : agent.pending).map(({ summary, created_at }): Row => {
      const review: Button = { label: 'Review', agent: agent.address, screen: 'Approvals' }
      return { title: summary, at: created_at, detail: agent.name || agent.address, buttons: [review] }
    }),
  )
  return {
    sections: [
      { title: 'All agents', buttons: [pauseButton('Pause all', true), pauseButton('Resume all', false)], rows },
      { title: 'Waiting for you', empty: 'Nothing, at the agents that answered.', rows: waiting.slice(0, 50) },
    ],
  }
}

/** Does what it can, and names the agents that it could not reach. */
export const pause: Action = async (remote, { paused, only }) => {
  const known = z.array(knownAgentOutput()).parse(await remote.device('agents'))
  const params = { key: 'paused', value: paused }
  const results = await onEach(
    known.filter(({ address }) => (only ?? address) === address),
    (agent) => remote.device('call', { agent, skill: 'meta.configure', params }).then(() => ({})),
  )
  const missed = results.flatMap((result) =>
    'error' in result ? [`${result.name || result.address}: ${result.error}`] : [],
  )
  const said = `${paused ? 'Paused' : 'Resumed'} ${counted(results.length - missed.length, 'agent')}.`
  if (missed.length > 0) throw new AgentError('unavailable', `${said} Not ${missed.join(' Not ')}`)
  return { said }
}
