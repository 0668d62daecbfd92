import { AgentError } from '../../../../base/values/errors.ts'
import type { Sequencer } from '../sequencer.ts'

/**
 * What tells this chain from any other, and from itself before a reset: the hash of its first block that has a time.
 *
 * A signed transaction names no chain, so anyone could bring one from an earlier chain to this one. Keys that are derived
 * from this name have signed nothing there.
 */
export async function chainNameOf(sequencer: Sequencer): Promise<string> {
  // A sequencer's first block has the time 0, and is the same after each reset.
  for (const height of [1, 2]) {
    const header = await sequencer.header(height)
    if (header && header.timeMs > 0) return header.hash
  }
  throw new AgentError('unavailable', 'The sequencer has no blocks yet. Wait for its first one.')
}
