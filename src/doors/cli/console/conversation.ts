import { AgentError } from '../../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../../base/values/json.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { oneLine } from '../../../base/values/text.ts'
import { withUnits } from '../../../base/values/with-units.ts'
import type { Approval } from '../../../core/gate/approval-terms.ts'
import type { KnownAgent } from '../../../features/owner/device/agents.ts'
import type { AgentNotice } from '../../../features/owner/device/notice-log.ts'
import { type Owner, type OwnerCallOptions, REPEATED } from '../../../features/owner/device/owner-api.ts'
import { APPROVAL_ENDED, APPROVAL_HELD } from '../../../features/owner/frames.ts'
import { formatProgress } from '../format.ts'
import { isYes } from '../owner/confirm.ts'
import { formatApproval, formatOutcome, formatSigned, formatTime } from '../owner/format.ts'
import type { Screen } from './screen.ts'
import { Speech } from './speech.ts'

/** Long enough for a request that has ended since to be struck before it is shown. */
const SETTLE_MS = 50

type Held = { agent: string; approval: Approval; shown: boolean }

/** The state of one console: whom it talks to, what waits, and the question that is open. */
export class Conversation {
  readonly owner: Owner
  readonly screen: Screen
  readonly held = new Map<string, Held>()
  agents: KnownAgent[] = []
  skills: string[] = []
  settings: string[] = []
  /** How many messages wait for a reply. */
  speaking = 0
  readonly #base: OwnerCallOptions
  #question: { text: string; answer(line: string | undefined): void } | undefined

  constructor(owner: Owner, screen: Screen, base: OwnerCallOptions) {
    this.owner = owner
    this.screen = screen
    this.#base = base
    this.#showPrompt()
  }

  get agent(): KnownAgent | undefined {
    return this.agents.find(({ current }) => current)
  }

  /** Names the agent in the prompt, which a choice in another terminal does not change. */
  options(agent: string | undefined = this.agent?.address): OwnerCallOptions {
    const startedMs = Date.now()
    return {
      ...this.#base,
      agent,
      onProgress: (progress) =>
        progress.stage === REPEATED
          ? this.screen.print(`This ${REPEATED}.`, 'attention')
          : this.screen.setLive(formatProgress(progress, Date.now() - startedMs), 'quiet'),
    }
  }

  async connect(): Promise<void> {
    this.agents = await this.owner.agents()
    this.#showPrompt()
    this.screen.setLive('connecting…', 'quiet')
    const ask = async <Result>(skill: string): Promise<Result> =>
      resultOf(await this.owner.call(skill, {}, this.options())) as Result
    const [status, skills, { settings }] = await Promise.all([
      ask<JsonObject>('meta.status'),
      ask<{ name: string }[]>('meta.skills'),
      ask<{ settings: { key: string }[] }>('meta.settings'),
    ])
    this.skills = skills.map(({ name }) => name)
    this.settings = settings.map(({ key }) => key)
    if (this.agent) this.agent.name = String(status.name)
    const { balance, per_tx_limit, allowance_left } = withUnits(status)
    const money = `balance ${balance ?? 'unknown'}, may spend ${per_tx_limit} at a time and ${allowance_left} more this period`
    const network = status.network === 'local' ? 'local network (play money)' : `${status.network} network`
    this.screen.print(oneLine(`${status.name}, ${network}: ${money}${status.paused ? '; paused' : ''}`), 'good')
    this.screen.print('Type a message, or /help. Tab completes; Ctrl-D leaves.', 'quiet')
    for (const approval of await this.owner.pending(this.options())) this.#hold(this.agent?.address ?? '', approval)
    this.#showHeld()
  }

  say(text: string): void {
    new Speech(this.screen).end(text)
  }

  async chat(message: string): Promise<void> {
    const speech = new Speech(this.screen)
    const onChunk = (chunk: Json): void => {
      if (!isObject(chunk)) return
      if (typeof chunk.text === 'string') speech.add(chunk.text)
      else {
        speech.end()
        this.screen.print(chunk.retry ? '· starting over' : oneLine(`· ${chunk.skill}`), 'quiet')
      }
    }
    this.screen.setLive('…', 'quiet')
    this.speaking++
    const reply = await this.owner.call('chat.send', { message }, { ...this.options(), onChunk })
    this.speaking--
    speech.end(reply.ok ? (reply.result as { reply: string }).reply : '')
    resultOf(reply)
  }

  async pending(): Promise<Approval[]> {
    const approvals = await this.owner.pending(this.options())
    const agent = this.agent?.address ?? ''
    for (const [id, held] of this.held) if (held.agent === agent) this.held.delete(id)
    for (const approval of approvals) this.held.set(approval.approval_id, { agent, approval, shown: true })
    this.#showPrompt()
    return approvals
  }

  async approve(given: string): Promise<void> {
    const id = given.toLowerCase()
    const held = this.held.get(id)
    const options = this.options(await this.owner.holderOf(id, this.options()))
    if (!held?.shown) this.screen.print(formatApproval(await this.owner.terms(id, options)))
    const { signatures_missing } = await this.#decide(id, () => this.owner.approve(id, options))
    if (signatures_missing) return this.screen.print(formatSigned(signatures_missing), 'good')
    this.screen.print(oneLine(`Approved ${id}. Carrying it out…`), 'good')
    this.screen.print(formatOutcome(await this.owner.outcome(id, options)))
  }

  async deny(given: string): Promise<void> {
    const id = given.toLowerCase()
    const options = this.options(await this.owner.holderOf(id, this.options()))
    await this.#decide(id, () => this.owner.deny(id, options))
    this.screen.print(oneLine(`Denied ${id}.`), 'good')
  }

  /** Shows each waiting request and asks. A new request cannot slip in under an answer meant for another. */
  async review(): Promise<void> {
    if (!this.screen.isInteractive) throw new AgentError('invalid_argument', 'Give the id of the request.')
    const approvals = await this.pending()
    if (approvals.length === 0) this.screen.print('Nothing waits for you.')
    const decisions: Promise<void>[] = []
    for (const approval of approvals) {
      const id = approval.approval_id
      this.screen.print(formatApproval(approval), 'attention')
      const answer = await this.#ask(`Approve ${id}? y = approve, n = deny, Enter = later: `)
      if (answer === undefined) break
      if (isYes(answer)) decisions.push(this.approve(id).catch((error: unknown) => this.fail(error)))
      else if (/^no?$/i.test(answer)) decisions.push(this.deny(id).catch((error: unknown) => this.fail(error)))
    }
    await Promise.all(decisions)
  }

  /** Gives a line, or `undefined` for none, to the open question. Returns whether there was one. */
  answer(line: string | undefined): boolean {
    const question = this.#question
    this.#question = undefined
    this.#showPrompt()
    question?.answer(line)
    return question !== undefined
  }

  fail(error: unknown): void {
    if (!this.#base.signal?.aborted) this.screen.print(oneLine(`error: ${(error as Error).message}`), 'bad')
  }

  hear({ agent, kind, text, data, at }: AgentNotice): void {
    if (kind === APPROVAL_HELD) {
      this.#hold(agent, data as Approval)
      setTimeout(() => this.#showHeld(), SETTLE_MS).unref()
      return
    }
    if (kind === APPROVAL_ENDED) {
      const wasShown = this.held.get(String(data?.approval_id))?.shown
      this.held.delete(String(data?.approval_id))
      this.#showPrompt()
      if (!wasShown && data?.verdict !== 'expired') return
    }
    const stamp = `• ${formatTime(at)}${this.#from(agent)}`
    this.screen.print(oneLine(kind === 'chat' ? stamp : `${stamp} ${text}`), 'quiet')
    if (kind === 'chat') this.say(text)
  }

  #from(agent: string): string {
    if (agent === this.agent?.address) return ''
    return ` [${this.agents.find(({ address }) => address === agent)?.name || agent}]`
  }

  #hold(agent: string, approval: Approval): void {
    if (this.held.has(approval.approval_id) || Date.parse(approval.expires_at) <= Date.now()) return
    this.held.set(approval.approval_id, { agent, approval, shown: false })
  }

  #showHeld(): void {
    if (this.#base.signal?.aborted) return
    for (const [id, held] of this.held) {
      if (held.shown) continue
      held.shown = true
      this.screen.print(
        `${oneLine(`Needs you${this.#from(held.agent)}:`)} ${formatApproval(held.approval)}`,
        'attention',
      )
      this.screen.print(oneLine(`  /approve ${id}   or   /deny ${id}`), 'quiet')
    }
    this.#showPrompt()
  }

  /** The request leaves the list first, so that the notice of its end is not news. */
  async #decide<Result>(id: string, decide: () => Promise<Result>): Promise<Result> {
    const held = this.held.get(id)
    this.held.delete(id)
    try {
      return await decide()
    } catch (error) {
      if (held && error instanceof AgentError && error.code === 'timeout') this.held.set(id, held)
      throw error
    } finally {
      this.#showPrompt()
    }
  }

  #ask(text: string): Promise<string | undefined> {
    this.answer(undefined)
    return new Promise((answer) => {
      this.#question = { text, answer }
      this.#showPrompt()
    })
  }

  #showPrompt(): void {
    const waiting = [...this.held.values()].filter(({ shown }) => shown).length
    const usual = `${this.agent?.name || 'agent'}${waiting > 0 ? ` (${waiting} waiting)` : ''}> `
    this.screen.setPrompt(this.#question?.text ?? usual, this.#question || waiting > 0 ? 'attention' : 'plain')
  }
}
