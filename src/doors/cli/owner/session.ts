import { setTimeout as sleep } from 'node:timers/promises'
import type { OwnerOptions } from '../../../agent/owner.ts'
import { readHomeRecord } from '../../../base/store/home.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError, hasCode } from '../../../base/values/errors.ts'
import { failureOf } from '../../../base/values/reply.ts'
import { type DeviceCall, Owner } from '../../../features/owner/device/owner-api.ts'
import { ControlClient } from '../../control/client.ts'

/** The holder sends this before it acts on a guest's call. A call that ends without it did nothing. */
const ACCEPTED = 'accepted by the holder'
const WATCH = 'device.watch'
/** How long another process may hold the home without serving it, as it does while it starts and stops. */
const BUSY_LIMIT_MS = 20_000

type HomeAccess = { address: Address; call: DeviceCall; close(): Promise<void>; isGuest: boolean }

/**
 * An owner's home, shared between terminals. The first process holds it and serves the others, its guests, over the
 * control socket. When it ends, one of them takes over.
 */
export async function openSession(options: OwnerOptions): Promise<Owner> {
  let access = attach(options)
  let closed = false
  const call: DeviceCall = async (skill, params, callOptions) => {
    for (;;) {
      const used = access
      let accepted = false
      const onProgress: typeof callOptions.onProgress = (progress) => {
        if (progress.stage === ACCEPTED) accepted = true
        else callOptions.onProgress?.(progress)
      }
      const { call, isGuest, close } = await used
      const reply = await call(skill, params, { ...callOptions, onProgress })
      if (reply.ok || !isGuest || closed || callOptions.signal?.aborted || (accepted && skill !== WATCH)) return reply
      if (!['interrupted', 'not_running'].includes(reply.code)) return reply
      if (access === used) {
        access = attach(options)
        // Calls that the holder has accepted still need this connection, which it ends by itself.
        if (accepted) await close()
      }
    }
  }
  const close = async (): Promise<void> => {
    closed = true
    await (await access).close()
  }
  const { address } = await access
  return new Owner({ address, home: options.home, device: (...args) => call(...args).catch(failureOf), close })
}

async function attach(options: OwnerOptions): Promise<HomeAccess> {
  for (const startedMs = Date.now(); ; await sleep(50)) {
    const record = await readHomeRecord(options.home)
    const client = record?.role === 'owner' ? await ControlClient.find(options.home) : undefined
    if (record && client) {
      return {
        address: record.address,
        call: client.call.bind(client),
        close: async () => client.close(),
        isGuest: true,
      }
    }
    try {
      return await hold(options)
    } catch (error) {
      // A conflict is about the lock, unless the home is of another role or network, which no waiting mends.
      const isForeign = record && (record.role !== 'owner' || record.network !== (options.network ?? record.network))
      const isBusy = hasCode(error, 'conflict') && !isForeign
      if (!isBusy || Date.now() - startedMs > BUSY_LIMIT_MS) throw error
    }
  }
}

async function hold(options: OwnerOptions): Promise<HomeAccess> {
  const [{ openOwner }, { serveControl }, { callMethod }] = await Promise.all([
    import('../../../agent/owner.ts'),
    import('../../control/server.ts'),
    import('../../control/methods.ts'),
  ])
  const owner = await openOwner(options)
  const { call: run } = callMethod(owner.core)
  const underWay = new Set<Promise<unknown>>()
  let leaving = false
  const server = await serveControl(options.home, {
    call(request, connection) {
      if (leaving || !run) throw new AgentError('not_running', 'The process that holds the home is ending.')
      connection.emit({ progress: { stage: ACCEPTED } })
      const work = Promise.resolve(run(request, connection))
      if ((request as { skill: string }).skill === WATCH) return work
      underWay.add(work)
      return work.finally(() => underWay.delete(work))
    },
  })
  async function close(): Promise<void> {
    while (underWay.size > 0) await Promise.allSettled(underWay)
    leaving = true
    server.stopListening()
    await owner.close()
    await server.close()
  }
  return { address: owner.address, call: owner.device, close, isGuest: false }
}
