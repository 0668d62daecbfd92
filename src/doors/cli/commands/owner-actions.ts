import { readFile } from 'node:fs/promises'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Command } from 'commander'
import { readConfiguration } from '../../../agent/flags.ts'
import type { OwnerOptions } from '../../../agent/owner.ts'
import { readPhraseFile } from '../../../base/identity/phrase-file.ts'
import { homeFiles, readHomeRecord } from '../../../base/store/home.ts'
import { decodeText } from '../../../base/values/decode.ts'
import { secondsSchema } from '../../../base/values/duration.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { oneLine } from '../../../base/values/text.ts'
import type { Progress } from '../../../core/gate/skill.ts'
import {
  type KeyedCallOptions,
  type Owner,
  type OwnerCallOptions,
  REPEATED,
} from '../../../features/owner/device/owner-api.ts'
import { TIMINGS } from '../../../networks/timings.ts'
import { formatResult } from '../format.ts'
import { Invocation, readArguments } from '../invocation.ts'
import { confirm } from '../owner/confirm.ts'
import { formatEach, formatFleet, formatFleetPending } from '../owner/fleet-format.ts'
import * as format from '../owner/format.ts'
import { openSession } from '../owner/session.ts'
import { homePassphrase } from '../passphrases.ts'
import { askSecret } from '../secret-prompt.ts'
import { describePut, type PutOptions, patternsOf } from './file-actions.ts'
import { flagsOf } from './up.ts'

type Flags = PutOptions & {
  agent?: string
  timeout?: string
  key?: string
  restore?: string | true
  yes?: boolean
  all?: boolean
}

/** One method for each `agent owner` command. They take the command's arguments. */
export class OwnerActions {
  readonly #home: string
  readonly #output: Invocation['output']
  readonly #flags: Flags
  readonly #command: Command

  constructor(command: Command) {
    const { home, output } = new Invocation(command, 'owner')
    this.#home = home
    this.#output = output
    this.#flags = command.optsWithGlobals<Flags>()
    this.#command = command
  }

  async init(): Promise<void> {
    const { restore, agent } = this.#flags
    const isNew = !(await readHomeRecord(this.#home))
    const phrase = restore === undefined ? undefined : await readPhrase(restore)
    // Only the process that holds the home can compare a phrase with its key.
    const open = phrase === undefined ? openSession : (await import('../../../agent/owner.ts')).openOwner
    const owner = await open({ ...(await this.#options()), phrase })
    await Promise.resolve(agent && owner.use(agent)).finally(owner.close)
    const { address } = owner
    if (isNew && phrase === undefined) this.#remindOfPhrase()
    const next = `Next: \`agent owner pair CODE\` with the code that \`agent up\` prints, or \`agent up --owner ${address}\`.`
    this.#output.result({ address }, `Your address is ${address}\n${next}`)
  }

  async pair(...words: string[]): Promise<void> {
    const { parsePairingCode } = await import('../../../features/owner/pairing-code.ts')
    const code = parsePairingCode(words.join(''))
    const isNew = !(await readHomeRecord(this.#home))
    await this.#open(async (owner, options) => {
      if (isNew) this.#remindOfPhrase()
      const { address, name } = await owner.pair(code, options)
      const said = `You now own ${oneLine(name)} (${address}).\nTalk to it with \`agent owner chat\`.`
      this.#output.result({ agent: address, name, owner: owner.address }, said)
    })
  }

  chat(...words: string[]): Promise<void> {
    return this.#with(async (owner, options) => {
      if (words.length > 0) {
        const reply = await owner.call('chat.send', { message: words.join(' ') }, this.#keyed(options))
        return this.#output.reply(reply, (result) => (result as { reply: string }).reply)
      }
      if (this.#output.json) throw new AgentError('invalid_argument', 'With --json, give the message as an argument.')
      const { runConsole } = await import('../console/console.ts')
      if (!(await runConsole(owner, { timeoutMs: options.timeoutMs }))) process.exitCode = 1
    })
  }

  async call(skill: string, given?: string): Promise<void> {
    const params = await readArguments(given)
    await this.#with(async (owner, options) =>
      this.#output.reply(await owner.call(skill, params, this.#keyed(options)), (result) =>
        formatResult(skill, result),
      ),
    )
  }

  status(): Promise<void> {
    return this.#with(async (owner, options) => {
      const reply = await owner.call('meta.status', {}, this.#keyed(options))
      if (reply.ok) this.#output.result(reply.result, formatResult('meta.status', reply.result))
      else this.#output.reply(reply)
    })
  }

  fleet(): Promise<void> {
    return this.#with(async (owner, options) => {
      const fleet = await owner.fleet(options)
      this.#output.result(fleet, formatFleet(fleet))
      failIfAnyFailed(fleet)
    })
  }

  pause(): Promise<void> {
    return this.#setPaused(true)
  }

  resume(): Promise<void> {
    return this.#setPaused(false)
  }

  pending(): Promise<void> {
    return this.#with(async (owner, options) => {
      if (this.#flags.all) {
        const fleet = await owner.fleet(options)
        const all = fleet.flatMap(({ address: agent, ...state }) =>
          'pending' in state ? state.pending.map((approval) => ({ ...approval.terms, ...approval, agent })) : [],
        )
        this.#output.result(all, formatFleetPending(fleet))
        return failIfAnyFailed(fleet)
      }
      const approvals = await owner.pending(options)
      this.#output.result(
        approvals.map((approval) => ({ ...approval.terms, ...approval })),
        format.formatPending(approvals),
      )
    })
  }

  approve(id: string): Promise<void> {
    return this.#withHolder(id, async (owner, options) => {
      this.#output.note(format.formatApproval(await owner.terms(id, options)))
      const { approval_id, terms, signatures_missing } = await owner.approve(id, this.#keyed(options))
      if (signatures_missing) {
        const signed = { approval_id, status: 'signed', terms, signatures_missing }
        return this.#output.result(signed, format.formatSigned(signatures_missing))
      }
      this.#output.note('Approved. It goes ahead even if you stop waiting here.')
      this.#output.progress({ stage: 'carrying it out' })
      const outcome = await owner.outcome(id, options)
      this.#output.result({ approval_id, status: 'approved', terms, outcome }, format.formatOutcome(outcome))
    })
  }

  deny(id: string): Promise<void> {
    return this.#withHolder(id, async (owner, options) => {
      const { approval_id, terms, summary } = await owner.deny(id, this.#keyed(options))
      this.#output.result({ approval_id, status: 'denied', terms }, oneLine(`Denied: ${summary}`))
    })
  }

  put(path: string): Promise<void> {
    return this.#with(async (owner, options) => {
      const { label, keep } = this.#flags
      const file = await owner.put(path, { ...options, label, keep, exclude: patternsOf(this.#flags) })
      describePut({ output: this.#output }, path, file)
      this.#output.result(file, format.formatStored(file))
    })
  }

  get(address: string, path: string): Promise<void> {
    return this.#with(async (owner, options) => this.#saved(await owner.get(address, path, options)))
  }

  notices(): Promise<void> {
    return this.#with(async (owner, options) => {
      // Frames keep their order, so the notices that the agent has sent arrive before any answer does.
      await owner.pending(options)
      const notices = await owner.notices()
      this.#output.result(notices, format.formatNotices(notices))
    })
  }

  inbox(): Promise<void> {
    return this.#with(async (owner, options) => {
      await listen(owner, options)
      const page = await owner.inbox()
      this.#output.result(page, format.formatMessages(page))
    })
  }

  shared(address?: string, path?: string): Promise<void> {
    if (address && !path) throw new AgentError('invalid_argument', 'Also give the file to save it as.')
    return this.#with(async (owner, options) => {
      if (!(await owner.shared()).objects.some((file) => file.address === address)) await listen(owner, options)
      if (address && path) return this.#saved(await owner.saveShared(address, path, options))
      const list = await owner.shared()
      this.#output.result(list, format.formatShared(list.objects))
    })
  }

  agents(): Promise<void> {
    return this.#with(async (owner) => {
      const agents = await owner.agents()
      this.#output.result(agents, format.formatAgents(agents))
    })
  }

  forget(agent: string): Promise<void> {
    return this.#with(async (owner) => {
      const forgotten = await owner.forget(agent)
      this.#output.result(forgotten, `${forgotten.agent} is off this device's list. You still own it.`)
    })
  }

  devices(): Promise<void> {
    return this.#with(async (owner, options) => {
      const devices = await owner.devices(options)
      this.#output.result(devices, format.formatDevices(devices))
    })
  }

  revoke(device: string): Promise<void> {
    return this.#with(async (owner, options) =>
      this.#output.result(await owner.revoke(device, this.#keyed(options)), format.REVOKED),
    )
  }

  async handover(given: string): Promise<void> {
    const address = (await import('../../../base/values/address.ts')).parseAddress(given)
    const question = `Give the agent, with its money and files, to ${address}? You cannot take it back.`
    if (!this.#flags.yes && !(await confirm(question))) {
      throw new AgentError('canceled', 'The agent was not handed over. Confirm at a terminal, or add --yes.')
    }
    await this.#with(async (owner, options) => {
      this.#output.result(await owner.handOver(address, this.#keyed(options)), `The agent now belongs to ${address}.`)
    })
  }

  async phrase(): Promise<void> {
    const phrase = (await this.#identity()).phrase()
    this.#output.result({ phrase }, phrase)
  }

  async 'age-key'(): Promise<void> {
    const key = (await import('../../../features/vault/age-keys.ts')).ageSecretKeyOf(await this.#identity())
    this.#output.result({ key }, key)
  }

  #setPaused(paused: boolean): Promise<void> {
    const done = paused ? 'Paused.' : 'Resumed.'
    return this.#with(async (owner, options) => {
      if (!this.#flags.all) return this.#output.result(await owner.setPaused(paused, this.#keyed(options)), done)
      const { onEach } = await import('../../../features/owner/device/fleet.ts')
      const agents = await onEach(await owner.agents(), (agent) => owner.setPaused(paused, { ...options, agent }))
      this.#output.result(agents, agents.length > 0 ? formatEach(agents, done) : format.formatAgents([]))
      failIfAnyFailed(agents)
    })
  }

  /** Unless an agent is named, it is whichever holds the request. */
  #withHolder(id: string, use: (owner: Owner, options: OwnerCallOptions) => Promise<void>): Promise<void> {
    return this.#with(async (owner, options) =>
      use(owner, this.#flags.agent ? options : { ...options, agent: await owner.holderOf(id, options) }),
    )
  }

  async #identity() {
    await this.#assertHome()
    const { Identity } = await import('../../../base/identity/identity.ts')
    return new Identity(await readPhraseFile(homeFiles(this.#home).phrase, (await this.#options()).passphrase))
  }

  async #assertHome(): Promise<void> {
    const role = (await readHomeRecord(this.#home))?.role
    if (role === 'owner') return
    const found = role ? "is an agent's home" : 'holds no owner'
    throw new AgentError('not_found', `${this.#home} ${found}. Run \`agent owner init\`, or pass another --home.`)
  }

  async #options(): Promise<OwnerOptions> {
    const { network, connection, passphrase } = readConfiguration(process.env, flagsOf(this.#command))
    return { home: this.#home, network, connection, passphrase: await homePassphrase(this.#home, passphrase) }
  }

  async #with(use: (owner: Owner, options: OwnerCallOptions) => Promise<void>): Promise<void> {
    await this.#assertHome()
    await this.#open(use)
  }

  async #open(use: (owner: Owner, options: OwnerCallOptions) => Promise<void>): Promise<void> {
    const { agent, timeout } = this.#flags
    const seconds = Number(timeout) || (secondsSchema(1, 86_400).safeParse(timeout).data ?? 0)
    if (timeout !== undefined && seconds <= 0) {
      throw new AgentError('invalid_argument', '--timeout needs seconds, or a length of time such as 2m.')
    }
    const onProgress = (progress: Progress): void =>
      progress.stage === REPEATED ? this.#output.note(`This ${REPEATED}.`) : this.#output.progress(progress)
    const owner = await openSession(await this.#options())
    try {
      // Pinned, so that a choice in another terminal cannot redirect a command between its steps.
      const chosen = agent ? (await owner.use(agent)).agent : (await owner.agents()).find((a) => a.current)?.address
      await use(owner, { agent: chosen, timeoutMs: timeout ? seconds * 1000 : undefined, onProgress })
    } finally {
      await owner.close()
    }
  }

  /** A key names one call, so a command of several steps gives it to the one with an effect. */
  #keyed(options: OwnerCallOptions): KeyedCallOptions {
    return { ...options, key: this.#flags.key }
  }

  #saved(file: { path: string; size: number }): void {
    this.#output.result(file, format.formatSaved(file))
  }

  #remindOfPhrase(): void {
    this.#output.note('Made your key. Write down the 24 words that `agent owner phrase` shows: they restore it.')
  }
}

function failIfAnyFailed(agents: object[]): void {
  if (agents.some((agent) => 'error' in agent)) process.exitCode = 1
}

/** Gives senders a moment to hear that this device is online. */
async function listen({ home }: Owner, { timeoutMs }: OwnerCallOptions): Promise<void> {
  await sleep(timeoutMs ?? TIMINGS[(await readHomeRecord(home))?.network ?? 'local'].ownerListenMs)
}

async function readPhrase(source: string | true): Promise<string> {
  if (source === true && process.stdin.isTTY) return askSecret('Recovery phrase (not shown): ')
  if (source === true || source === '-') return decodeText(await buffer(process.stdin), 'The phrase')
  // The argument is not repeated: it may be the phrase itself.
  const bytes = await readFile(source).catch((cause: unknown) => {
    const problem = '--restore needs a file that holds the phrase. Leave the file out to type the phrase.'
    throw new AgentError('invalid_argument', problem, { cause })
  })
  return decodeText(bytes, source)
}
