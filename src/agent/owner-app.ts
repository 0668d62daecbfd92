import { existsSync } from 'node:fs'
import { join } from 'node:path'
import * as z from 'zod'
import { systemClock } from '../base/async/clock.ts'
import { Lock } from '../base/async/concurrency.ts'
import type { Emitter } from '../base/async/emitter.ts'
import { isPhraseFileLocked, readPhraseFile } from '../base/identity/phrase-file.ts'
import { mergeConnection, readableConnection } from '../base/store/connection.ts'
import { homeFiles, writeHomeRecord } from '../base/store/home.ts'
import { AgentError } from '../base/values/errors.ts'
import { type Json, type JsonObject, parseArguments } from '../base/values/json.ts'
import { type Reply, replyOf } from '../base/values/reply.ts'
import { jsonObjectSchema, parseWith } from '../base/values/schemas.ts'
import { stopCore } from '../core/gate/core.ts'
import { Guesses } from '../features/owner/app/guesses.ts'
import { addMissingModules } from '../features/owner/app/missing-modules.ts'
import { type NetworkChoice, networkChoiceOf, networkChoiceSchema } from '../features/owner/app/network-choice.ts'
import { addScreens } from '../features/owner/app/screens/screens.ts'
import { ViewSessions } from '../features/owner/app/sessions.ts'
import { LocalBus } from '../networks/embedded/bus.ts'
import { type OpenHome, openHome } from './home.ts'
import { type OwnerOptions, type RunningOwner, startOwner } from './owner.ts'

/** With a `network`, the app asks for none and cannot change it. */
export type OwnerAppOptions = Omit<OwnerOptions, 'agent' | 'phrase' | 'passphrase'>

/** The module's owner role. Any app on the host can call it, so all that is private needs the token of an unlock. */
export interface OwnerApp {
  /** Never rejects, and never waits for the network or another module. */
  request(method: string, argsJson: string): Promise<Reply>
  /** There is something new to poll. It says nothing more, because events are broadcast. */
  readonly changed: Emitter<void>
  close(): Promise<void>
}

const MIN_PASSPHRASE_LENGTH = 8

const token = z.string().default('')
const schemas = {
  create: z.object({
    passphrase: z.string().min(MIN_PASSPHRASE_LENGTH, `Use at least ${MIN_PASSPHRASE_LENGTH} characters.`),
    phrase: z.string().optional(),
    ...networkChoiceSchema.partial().shape,
  }),
  changeNetwork: networkChoiceSchema.extend({ token }),
  unlock: z.object({ passphrase: z.string().min(1, 'Required.') }),
  token: z.object({ token }),
  begin: z.object({ token, skill: z.string().startsWith('device.'), params: jsonObjectSchema }),
  poll: z.object({ token, after: z.int().default(0) }),
}

export function openOwnerApp(options: OwnerAppOptions): OwnerApp {
  const { home, clock = systemClock } = options
  const phraseFile = homeFiles(home).phrase
  const guesses = new Guesses(join(home, 'failed-unlocks'), clock)
  let open: (OpenHome & { owner: Promise<RunningOwner> }) | undefined

  // Opening, guessing and closing take turns, so that guesses cannot run side by side.
  const turns = new Lock()

  async function shut(): Promise<void> {
    const { core } = open ?? {}
    open = undefined
    if (core) await stopCore(core)
  }
  const sessions = new ViewSessions(clock, () => void turns.run(async () => sessions.isIdle && shut()).catch(() => {}))

  async function enter(passphrase: string, phrase?: string, choice?: NetworkChoice): Promise<JsonObject> {
    if (open) await readPhraseFile(phraseFile, passphrase)
    else {
      const network = options.network ?? choice?.network
      const connection = { ...choice?.connection, ...options.connection }
      const opened = await openHome({ ...options, role: 'owner', network, connection, passphrase, phrase })
      addMissingModules(opened.core, opened.record.connection, options.bus ?? new LocalBus(clock))
      addScreens(opened.core)
      open = { ...opened, owner: startOwner(opened, options) }
      // Each call reports a failure to start.
      open.owner.catch(() => {})
    }
    const { core, owner } = open
    const session = sessions.open(async (...call) => (await owner).device(...call))
    return { ...session, address: core.identity.address, network: core.network }
  }

  /**
   * Whether the key was made here and has not been used. Until it is, each unlock gives its phrase again, since the
   * reply to `create` may be lost, or the app closed before the words are on paper.
   */
  const isUnused = () => open?.core.store.cell('app.key_is_unused', z.literal(true))

  function withNewPhrase(session: JsonObject): JsonObject {
    return { ...session, phrase: isUnused()?.get() && open?.core.identity.phrase() }
  }

  async function create(given: z.infer<typeof schemas.create>): Promise<Json> {
    const { passphrase, phrase, network = options.network ?? 'logos', messaging_config } = given
    if (existsSync(phraseFile)) throw new AgentError('conflict', 'This device has a key already. Unlock it.')
    const session = await enter(passphrase, phrase, networkChoiceOf({ network, messaging_config }))
    if (phrase === undefined) isUnused()?.set(true)
    return withNewPhrase(session)
  }

  async function unlock({ passphrase }: z.infer<typeof schemas.unlock>): Promise<Json> {
    if (!existsSync(phraseFile)) throw new AgentError('not_found', 'This device has no key yet. Create one.')
    if (!(await isPhraseFileLocked(phraseFile))) {
      const advice = 'Give the app a home of its own, and restore the key there.'
      throw new AgentError('forbidden', `No passphrase protects this home, so any app could use it. ${advice}`)
    }
    return withNewPhrase(await guesses.attempt(() => enter(passphrase)))
  }

  /** Mends a wrong answer to the first question, so it is only for a device with no agent. Locks every view. */
  async function changeNetwork(given: z.infer<typeof schemas.changeNetwork>): Promise<Json> {
    sessions.renew(given.token)
    const choice = networkChoiceOf(given)
    if (options.network) {
      throw new AgentError('conflict', `AGENT_NETWORK keeps this app on the ${options.network} network.`)
    }
    if (!open) throw new AgentError('locked', 'The owner role is locked. Unlock it with your passphrase.')
    const { core, record, owner } = open
    if ((await (await owner).agents()).length > 0) {
      throw new AgentError('conflict', 'This device has agents on its network. Remove them first, under Settings.')
    }
    const connection = readableConnection(mergeConnection(core.store, choice.network, {}, choice.connection))
    await core.store.durable()
    sessions.lockAll()
    await shut()
    await writeHomeRecord(home, { ...record, network: choice.network, connection })
    return { status: 'locked' }
  }

  function begin(call: z.infer<typeof schemas.begin>): Json {
    const begun = sessions.begin(call)
    if (isUnused()?.get()) isUnused()?.set(undefined)
    return begun
  }

  function answer(method: string, args: Json): Json | Promise<Json> {
    const read = <Output>(schema: z.ZodType<Output>): Output => parseWith(schema, args, method)
    switch (method) {
      case 'state':
        return { stage: existsSync(phraseFile) ? 'locked' : 'new', asks_network: options.network === undefined }
      case 'create':
        return turns.run(() => create(read(schemas.create)))
      case 'unlock':
        return turns.run(() => unlock(read(schemas.unlock)))
      case 'change_network':
        return turns.run(() => changeNetwork(read(schemas.changeNetwork)))
      case 'renew':
        return sessions.renew(read(schemas.token).token)
      case 'lock':
        return sessions.lock(read(schemas.token).token)
      case 'begin':
        return begin(read(schemas.begin))
      case 'poll':
        return sessions.poll(read(schemas.poll))
      default:
        throw new AgentError(
          'unsupported',
          'The owner role has state, create, unlock, change_network, renew, lock, begin and poll.',
        )
    }
  }

  return {
    request: (method, argsJson) => replyOf(() => answer(method, parseArguments(argsJson))),
    changed: sessions.changed,
    close() {
      sessions.lockAll()
      return turns.run(shut)
    },
  }
}
