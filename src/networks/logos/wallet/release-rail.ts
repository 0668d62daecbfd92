// The agent's rail for LEZ is that of whichever `lez_core` is loaded, which shows only once the agent runs.
import * as z from 'zod'
import { Emitter } from '../../../base/async/emitter.ts'
import type { Store } from '../../../base/store/store.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Programs } from '../../programs.ts'
import { ChainReset, type Rail, type RailEvent } from '../../rail.ts'
import type { TokenProgram } from '../../tokens.ts'
import type { ModuleBus } from '../bus.ts'
import type { ActorRail } from './actors/actor-rail.ts'
import { keysSchema as actorKeysSchema } from './actors/direct.ts'
import { detectModule, WALLET_MODULE } from './lez-module.ts'
import type { LezRail } from './rail/lez-rail.ts'
import { ACTOR_RELEASE, type ModuleRelease } from './releases/releases.ts'
import type { Sequencer } from './sequencer.ts'

export type ReleaseRail = Rail & { programs: Programs; tokens: TokenProgram }

interface Parts {
  store: Store
  bus: ModuleBus
  sequencer: Sequencer
  stopping: AbortSignal
  /** The rail of LEZ v0.2 and v0.3. */
  older: LezRail
  /** Only an agent on LEZ v0.4 makes that rail, and has its tables. */
  createActorRail(): ActorRail
}

/** The choice is stored, so the balance is known before the module is. A rail with books is left only at a rescan. */
export function railOfRelease({ store, bus, sequencer, stopping, older, createActorRail }: Parts): ReleaseRail {
  const events = new Emitter<RailEvent>()
  const isOnActors = store.cell('wallet.on_actors', z.boolean())
  let actors: ActorRail | undefined
  let loaded: ModuleRelease | undefined
  older.events.on((event) => events.emit(event))
  const stopListening = bus.onReload(WALLET_MODULE, () => {
    loaded = undefined
  })
  stopping.addEventListener('abort', stopListening)

  function actorRail(): ActorRail {
    if (actors) return actors
    actors = createActorRail()
    actors.events.on((event) => events.emit(event))
    return actors
  }

  let current: LezRail | ActorRail = isOnActors.get() ? actorRail() : older

  /** The loaded release, if it needs the other rail. If the module is missing or unknown, the older rail says so. */
  async function otherRelease(): Promise<ModuleRelease | undefined> {
    loaded ??= await bus
      .methods(WALLET_MODULE)
      .then(detectModule)
      .catch(() => undefined)
    return loaded && (loaded === ACTOR_RELEASE) !== (current === actors) ? loaded : undefined
  }

  function changeRail(): void {
    current = current === older ? actorRail() : older
    isOnActors.set(current === actors)
  }

  const rail = following<Rail>(() => current, {
    events,
    async open(spends) {
      const release = await otherRelease()
      if (release && current.head()) {
        throw new ChainReset(
          `Spending has stopped after a change to ${WALLET_MODULE} ${release}, which is made for another chain than ` +
            'the wallet has used. Go back to the earlier one, or start over with `agent call wallet.rescan`.',
        )
      }
      if (release) changeRail()
      return current.open(spends)
    },
    async rescan() {
      const release = await otherRelease()
      if (release) {
        await sequencer.assertFits(release)
        if (current.head()) current.forgetChain()
        changeRail()
      }
      await current.rescan()
    },
    // An old line of the history may be of either rail.
    isPayment: (action) => older.isPayment(action) || (actors?.isPayment(action) ?? false),
    direct: following(() => current.direct, {
      keysSchema: z.union([older.direct.keysSchema, actorKeysSchema]),
      addressesSchema: older.direct.addressesSchema.extend({
        npk: z.string().optional(),
        vpk: z.string().optional(),
        initial_key: z.string().optional(),
      }),
      rememberKeys(agent, keys) {
        if (current.direct.keysSchema.safeParse(keys).success) return current.direct.rememberKeys(agent, keys)
        throw new AgentError('unsupported', `${agent} is on another LEZ release, so nothing was sent.`)
      },
    }),
  })
  const programs = following(() => current.programs, {
    notary: following(() => current.programs.notary, {}),
    escrow: following(() => current.programs.escrow, {}),
  })
  return Object.assign(rail, { programs, tokens: older.tokens })
}

/** Has the members of `own`, and for the rest those of whatever `current` gives when each is used. */
function following<Port extends object>(current: () => Port, own: Partial<Port>): Port {
  return new Proxy(own, {
    get(_, name) {
      if (name in own) return Reflect.get(own, name)
      const member = Reflect.get(current(), name)
      if (typeof member !== 'function') return member
      return (...args: unknown[]): unknown =>
        Reflect.apply(Reflect.get(current(), name) as () => unknown, current(), args)
    },
  }) as Port
}
