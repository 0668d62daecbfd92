/** A path that was left out or is in doubt. It is a `problem` if the user would have expected it to be there, whole. */
export type Remark = { path: string; reason: string; problem: boolean }

const MOST_LISTED = 100

/** Counts every remark, and lists the first ones of each kind. */
export class Remarks {
  readonly listed: Remark[] = []
  problems = 0
  others = 0

  add(path: string, reason: string, problem: boolean): void {
    const count = problem ? ++this.problems : ++this.others
    if (count <= MOST_LISTED) this.listed.push({ path, reason, problem })
  }
}

/** The first few paths, for an error's message. */
export function someOf(paths: readonly string[], count = paths.length): string {
  const shown = paths.slice(0, 5).map((path) => path.slice(0, 200))
  return shown.join(', ') + (count > shown.length ? ` and ${count - shown.length} more` : '')
}
