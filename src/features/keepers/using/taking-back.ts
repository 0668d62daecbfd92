// Learns what a keeper holds, and takes back what this home lacks.
import { existsSync } from 'node:fs'
import { HOUR_MS } from '../../../base/async/clock.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { keep } from '../../vault/kept-files.ts'
import type { KeptObject } from '../wire.ts'
import { type Keeper, type KeeperParts, tagOf } from './keeper.ts'

/** Only names that this phrase made are noted, so a keeper cannot make the agent store a list without end. */
export async function listHoldings(parts: KeeperParts, keeper: Keeper): Promise<void> {
  const { core, copies, catalogue, keyring, keptFiles, backups } = parts
  const { line } = backups
  const seen = new Set<string>()
  copies.doubt(keeper.id)
  for (let place: number | undefined = Number.MAX_SAFE_INTEGER; place !== undefined; ) {
    const { listed } = await keeper.ask({ list: place }, core.timings.payeeAnswerMs)
    const names = listed?.names.filter((name) => keyring.recognises(name) && !seen.has(name)) ?? []
    for (const name of names) {
      seen.add(name)
      const record = catalogue.named(name)
      if (!record && copies.isDeleted(name)) copies.set(keeper.id, name, 'drop')
      else copies.set(keeper.id, name, record && existsSync(keptFiles.pathOf(record)) ? 'claimed' : 'back')
    }
    place = names.length > 0 ? listed?.next : undefined
  }
  keeper.update({ listedIn: line })
}

/** Takes back one batch, and returns whether any was due. `settled` hears of each object, whatever became of it. */
export async function takeBack(parts: KeeperParts, keeper: Keeper, settled: (name: string) => void): Promise<boolean> {
  const { core, copies, catalogue } = parts
  const serve = copies.due(keeper.id, 'back', core.clock.now())
  if (serve.length === 0) return false
  const { served = [], lacks = [] } = await keeper.ask({ serve }, HOUR_MS)
  let problem: string | undefined = 'It gave nothing.'
  for (const name of lacks.filter((lacked) => serve.includes(lacked))) {
    if (catalogue.named(name)) copies.set(keeper.id, name, 'send')
    else copies.delete(keeper.id, name)
    problem = undefined
    settled(name)
  }
  const wanted = served.filter(({ name }) => serve.includes(name))
  if (wanted.length > 0) problem = undefined
  keeper.isGivingBack = true
  try {
    for (const object of wanted) {
      try {
        if (copies.is(keeper.id, object.name, 'back')) await admit(parts, object)
      } catch (error) {
        core.background.signal.throwIfAborted()
        copies.set(keeper.id, object.name, 'back', core.clock.now() + HOUR_MS)
        problem = messageOf(error)
      }
      settled(object.name)
    }
  } finally {
    keeper.isGivingBack = false
  }
  if (problem === undefined) return true
  throw new AgentError('unavailable', `A file could not be taken back from it. ${problem}`)
}

async function admit(parts: KeeperParts, { name, address, cid, bytes, tag }: KeptObject): Promise<void> {
  const { core, copies, catalogue, keptFiles, transit } = parts
  const { signal } = core.background
  const wasThere = await transit.storage.has(cid)
  await transit.fetch(cid, { signal, maxBytes: bytes }, async (fetched) => {
    if (tag !== (await tagOf(core, name, address, fetched))) {
      if (!wasThere) await transit.drop(cid)
      throw new AgentError('damaged', 'What it gave is not what it was given.')
    }
    if (copies.isDeleted(name)) return
    const record = catalogue.named(name)
    if (record) {
      await keep(fetched, keptFiles.pathOf(record))
      catalogue.schedule(record, { cid, renew_at: 0, problem: null })
    } else await keptFiles.adopt(address, name, signal, (use) => use(fetched))
    core.counters.add('keeper_files_returned')
  })
  copies.arrived(name)
}
