import { readFileSync } from 'node:fs'
import * as z from 'zod'
import { writePrivateFile } from './files.ts'
import { homeFiles } from './home.ts'

const noteSchema = z.object({ path: z.string(), made_at: z.string() })
export type BackupNote = z.infer<typeof noteSchema>

/** Kept outside the database, because it is wanted when the database cannot be read. */
export function noteBackup(home: string, note: BackupNote): Promise<void> {
  return writePrivateFile(homeFiles(home).lastBackup, `${JSON.stringify(note)}\n`)
}

/** What to do about a home that is past mending. */
export function restoreAdvice(home: string): string {
  const restore = 'into a new home with `agent restore BACKUP --home DIR`'
  try {
    const { path, made_at } = noteSchema.parse(JSON.parse(readFileSync(homeFiles(home).lastBackup, 'utf8')))
    return `The latest backup was written to ${path} at ${made_at}. Restore it ${restore}.`
  } catch {
    return `This home knows of no backup. If you have one, restore it ${restore}. If not, \`agent backup --phrase\` shows the words with which \`agent restore --phrase\` gets the money and the files back.`
  }
}
