// Where the content of a file that is sent comes from: the disk, or the vault, which never has it in the clear there.
import { createHash } from 'node:crypto'
import { basename } from 'node:path'
import { type Blocks, flatten, type ReadOptions, readBlocks } from '../../../base/store/blocks.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import { explained } from '../../vault/local-files.ts'
import type { VaultInside } from '../../vault/vault.ts'

export interface Source {
  name: string
  read<Result>(options: ReadOptions, use: (plain: Blocks) => Promise<Result>): Promise<Result>
}

export type VaultReader = Pick<VaultInside, 'files' | 'versions'>

export function onDisk({ name, path }: { name: string; path: string }): Source {
  return { name, read: (options, use) => explained(`send ${path}`, () => use(readBlocks(path, options))) }
}

/** Sending a file gives it away, so the caller must be one that may share. */
export async function inVault(core: Core, vault: VaultReader, name: string, context: SkillContext): Promise<Source> {
  core.permissions.assertMayCall(context.caller, core.skills.get('storage.share'))
  const { cid, label, folder } = await vault.versions.get({ address: name }, context.caller)
  if (folder) throw new AgentError('invalid_argument', `${label} is a folder, and a task takes only files.`)
  return {
    name: basename(label),
    read: async (_, use) => (await vault.files.read(cid, context, (sealed) => use(flatten(sealed)))).value,
  }
}

export function sha256Of(source: Source, signal: AbortSignal): Promise<string> {
  return source.read({ signal }, async (plain) => {
    const hash = createHash('sha256')
    for await (const block of plain) hash.update(block)
    return hash.digest('hex')
  })
}
