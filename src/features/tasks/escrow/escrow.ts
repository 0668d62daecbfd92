import * as z from 'zod'
import { flagSchema, parsedBy } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Spending } from '../../../core/payments/spending.ts'
import type { Programs } from '../../../networks/programs.ts'
import type { Provider } from '../selling/provider.ts'
import { EscrowBuying } from './buying.ts'
import { Deposits } from './deposits.ts'
import { EscrowSelling } from './selling.ts'

type Ports = { channel: Channel; spending: Spending; programs: Programs; provider: Provider }

/** Tasks whose price waits in a program on the chain, where the buyer can take it back. */
export function addEscrow(
  core: Core,
  { programs, ...ports }: Ports,
): { buying: EscrowBuying; selling: EscrowSelling; deposits: Deposits } {
  const { escrow } = programs
  const program = core.settings.define({
    key: 'escrow_program',
    description: 'The id of the escrow program. It holds the deposits, and buyer and seller must name the same one.',
    schema: z.string().transform(parsedBy(programs.parseId)),
    initial: escrow.knownProgram,
  })
  const isAccepted = core.settings.define({
    key: 'accept_escrow',
    description:
      'Whether buyers may pay through the escrow program. The price and both accounts then show on the chain.',
    schema: flagSchema,
    initial: false,
    tightens: (next) => !next,
  })
  const parts = { ...ports, core, escrow, program }
  const deposits = new Deposits(parts)
  return {
    deposits,
    buying: new EscrowBuying({ ...parts, deposits }),
    selling: new EscrowSelling({ ...parts, deposits, isAccepted }),
  }
}
