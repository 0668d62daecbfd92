import { readFileSync } from 'node:fs'
import { BaseSequencer, type TestSpecification } from 'vitest/node'

/** Each takes about a minute or more, so the run would end late if one of them began last. */
const LONGEST = ['simulation/simulation', 'qml/app', 'doors/module/supervision', 'doors/cli/passphrase', 'other-nodes']

function rankOf({ moduleId }: TestSpecification) {
  if (LONGEST.some((name) => moduleId.endsWith(`/${name}.test.ts`))) return 0
  // A worker grows with each file that it runs, and the larger it is, the longer it takes to start a process.
  return readFileSync(moduleId, 'utf8').includes('testMachine') ? 1 : 2
}

/** The longest files go first, and then those that start the command. Vitest's own order decides the rest. */
export class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const ranks = new Map(files.map((file) => [file, rankOf(file)]))
    return (await super.sort(files)).sort((one, other) => ranks.get(one) - ranks.get(other))
  }
}
