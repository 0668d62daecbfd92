import { resultOf } from '../../../src/base/values/reply.ts'
import { addMessaging } from '../../../src/features/messaging/messaging.ts'
import { world } from '../../core/channel/world.ts'
import { operator } from '../../support/core.ts'

function wire(core, channel) {
  const reply = (skill, params = {}, options = {}) => core.gate.call(operator, `messaging.${skill}`, params, options)
  const call = async (...args) => resultOf(await reply(...args))
  const texts = async () => (await call('inbox', { limit: 1000 })).messages.map(({ message }) => message)
  return { ...addMessaging(core, channel), reply, call, texts }
}

export const chatWorld = (options = {}) => world({ wire, ...options })
