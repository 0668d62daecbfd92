import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'

/** The files under `dir`, also behind links, that hold any of these texts. */
export function revealedIn(dir: string, secrets: string[]): string[] {
  return readdirSync(dir, { recursive: true, encoding: 'utf8' }).filter((name) => {
    if (!statSync(join(dir, name), { throwIfNoEntry: false })?.isFile()) return false
    const content = readFileSync(join(dir, name))
    return secrets.some((secret) => content.includes(secret))
  })
}
