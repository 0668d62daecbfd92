import * as z from 'zod'
import type { Store } from '../../base/store/store.ts'
import { contains } from '../../core/gate/paths.ts'

/** A warning for each folder that a setting has moved to where a backup does not look. */
export function foldersLeftOut(home: string, store: Store): string[] {
  return ['files', 'skills'].flatMap((name) => {
    const path = store.cell(`setting.${name}_dir`, z.string().nullable()).get()
    const isLeftOut = path && !['files', 'skills'].some((taken) => contains(`${home}/${taken}`, path))
    return isLeftOut ? `The ${name} folder, ${path}, is not in the backup. Save it by other means.` : []
  })
}
