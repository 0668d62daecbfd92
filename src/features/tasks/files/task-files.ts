import type { Core } from '../../../core/gate/core.ts'
import type { Storage } from '../../../networks/logos/storage/port.ts'
import { Downloads } from '../../vault/downloads.ts'
import { Transit } from '../../vault/transit.ts'
import type { Buyer } from '../buying/buyer.ts'
import { isOpen } from '../buying/purchase.ts'
import { isTerminal } from '../protocol/wire.ts'
import type { Provider } from '../selling/provider.ts'
import type { Sale } from '../selling/sale.ts'
import { CallFiles } from './call-files.ts'
import { HiredFiles } from './hired-files.ts'
import { NodeCopies } from './node-copies.ts'
import type { VaultReader } from './sources.ts'
import { Transfers } from './transfers.ts'

/** Files in tasks. Third-party skills use `calls`, and the skills that hire use `hired`. */
export class TaskFiles {
  readonly calls: CallFiles
  readonly hired: HiredFiles
  readonly #core: Core
  readonly #copies: NodeCopies

  constructor(core: Core, storage: Storage, vault: VaultReader) {
    const copies = new NodeCopies(core, storage)
    const transfers = new Transfers(core, new Transit(core, storage), copies)
    const parts = { core, copies, transfers, downloads: new Downloads(core) }
    this.#core = core
    this.#copies = copies
    this.calls = new CallFiles(parts)
    this.hired = new HiredFiles({ ...parts, vault })
  }

  /** Ties each file's life to that of its task. */
  follow(buyer: Buyer, provider: Provider): void {
    const copies = this.#copies
    this.calls.isPaid = (id) => isPaid(provider.tasks.find(id))
    buyer.changed.on(({ task }) => {
      if (!isOpen(task.stage)) copies.taskEnded(task.id, 'spent')
    })
    provider.changed.on(({ before, task: { id, stage } }) => {
      if (!isTerminal(stage.state)) return
      copies.taskEnded(id, stage.name !== 'completed' ? 'spent' : isPaid(before) ? 'paid' : 'free')
    })
    this.#core.background.onStart(() =>
      copies.tidy((id) => {
        const task = buyer.tasks.find(id)
        return task !== undefined && isOpen(task.stage)
      }),
    )
  }
}

function isPaid(task: Sale | undefined): boolean {
  return task !== undefined && 'price' in task.payment && task.payment.state !== 'unpaid' && task.payment.price > 0n
}
