import { BaseSequencer, type TestSpecification } from 'vitest/node'

/** Each takes about a minute or more, so the run would end late if one of them began last. */
const LONGEST = ['simulation/simulation', 'qml/app', 'doors/module/supervision', 'doors/cli/passphrase', 'doc-commands']

const isLong = ({ moduleId }: TestSpecification) => LONGEST.some((name) => moduleId.endsWith(`/${name}.test.ts`))

/** Vitest's own order, but for the longest files, which go first. */
export class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const sorted = await super.sort(files)
    return [...sorted.filter(isLong), ...sorted.filter((file) => !isLong(file))]
  }
}
