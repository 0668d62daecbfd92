import { Emitter } from '../../../../base/async/emitter.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import type { EmbeddedModule } from '../../bus.ts'

/** From src/lez_core_module.h of logos-execution-zone-module. */
const ARGUMENT_COUNTS = { open: 4, create_new: 4, restore_storage: 2, send_generic_public_transaction: 8 }

/** `lez_core` 0.6 as far as an agent meets it, which only looks at its methods to tell the release. It holds no wallet. */
export function actorLezCore(): EmbeddedModule {
  const methods = Object.entries(ARGUMENT_COUNTS).map(([name, length]) => {
    const refuse = (): never => {
      throw new AgentError('unsupported', 'The local lez_core 0.6 has no wallet.')
    }
    return [name, Object.defineProperty(refuse, 'length', { value: length })] as const
  })
  return { methods: Object.fromEntries(methods), events: new Emitter(), close() {} }
}
