import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import * as z from 'zod'
import { AgentError } from '../../../src/base/values/errors.ts'
import type { Core } from '../../../src/core/gate/core.ts'
import { LmaoKeys } from '../../../src/features/lmao/keys.ts'
import { decode, type Envelope, encode } from '../../../src/features/lmao/wire.ts'
import type { testNetwork } from '../../support/agents.ts'
import { tempDir } from '../../support/core.ts'

/** The fixtures were captured with this identity, so that what LMAO encrypted to it can be read again. */
export const FIXTURE_PHRASE = `${'abandon '.repeat(23)}art`

export const EXPOSING = { lmao: true, lmao_skills: 'shout', offers: 'shout=0' }

export const idOf = (core: Core) => new LmaoKeys(core.identity).agentId

/** Adds the skills that the tests expose. `shouted` collects the texts that `shout` is run with. */
export function addTestSkills(core: Core, shouted: string[] = []) {
  core.skills.add({
    name: 'shout',
    description: 'Says it louder.',
    effect: 'read',
    input: z.strictObject({ text: z.string() }),
    run({ text }, { signal }) {
      shouted.push(text)
      if (text === 'refuse') throw new AgentError('invalid_argument', 'Not that.')
      if (text === 'break') throw new Error('ENOENT: /home/someone/secret')
      if (text === 'hang') return new Promise((_, reject) => signal.addEventListener('abort', reject))
      return text.toUpperCase()
    },
  })
  core.skills.add({
    name: 'count',
    description: 'Counts aloud.',
    effect: 'read',
    input: z.strictObject({ to: z.coerce.number() }),
    run({ to }, { emit }) {
      for (let number = 1; number <= to; number++) emit(`${number} `)
      return null
    },
  })
}

/** The bare ports of another node on the network, to play an LMAO agent with. */
export async function outsider(network: ReturnType<typeof testNetwork>, options = {}) {
  const { messaging, storage } = (await network.agent(options)).network
  return {
    say: (topic: string, message: Envelope | Buffer) =>
      messaging.publish(topic, Buffer.isBuffer(message) ? message : encode(message)),
    /** A list that fills with the topic's messages. */
    hear(topic: string) {
      const heard: Envelope[] = []
      messaging.subscribe(topic, (payload) => heard.push(decode(payload)?.envelope as Envelope))
      return heard
    },
    store(bytes: Uint8Array | string) {
      const path = join(tempDir(), 'task.json')
      writeFileSync(path, bytes)
      return storage.upload(path)
    },
  }
}
