import '../../src/base/async/polyfills.ts'
import { cpus, totalmem } from 'node:os'
import { files, hugeFile } from './files.ts'
import { folder, hugeFolder } from './folders.ts'
import { afterSharedTransfers, afterSingleTransfers, afterTabTasks } from './history.ts'
import { INTERFACE_HEADINGS, interfaces } from './interfaces.ts'
import { Lab } from './lab.ts'
import { againstLmao } from './lmao.ts'
import type { Row } from './measure.ts'
import { idle, startUp } from './process.ts'
import { manyAgents, manyCards, manyFiles } from './scale.ts'
import { paidTasksInAnHour, tabAgainstFree } from './tabs.ts'
import { latency, paidTask, payloads, throughput, throughputAgainstQueue } from './tasks.ts'

const PARTS: Record<string, (lab: Lab) => Promise<Row[]>> = {
  tasks: throughput,
  queue: throughputAgainstQueue,
  latency,
  payloads,
  paid: paidTask,
  tab: tabAgainstFree,
  'paid-hour': paidTasksInAnHour,
  'tab-history': afterTabTasks,
  'shared-history': afterSharedTransfers,
  'paid-history': afterSingleTransfers,
  lmao: againstLmao,
  files,
  'huge-file': hugeFile,
  folder,
  'huge-folder': hugeFolder,
  start: startUp,
  idle,
  agents: manyAgents,
  cards: manyCards,
  vault: manyFiles,
}

const INTERFACES = 'interfaces'
const names = process.argv.length > 2 ? process.argv.slice(2) : [...Object.keys(PARTS), INTERFACES]
const printRow = (cells: string[]): void => console.log(`| ${cells.join(' | ')} |`)

console.log(
  `${cpus().length} cores (${cpus()[0]?.model}), ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}\n`,
)
printRow(['Work', 'Ours', 'Baseline in the same run', 'Ratio', 'Target', 'Met'])
console.log(`|${'---|'.repeat(6)}`)
for (const name of names.filter((name) => name !== INTERFACES)) {
  const part = PARTS[name]
  if (!part)
    throw new Error(`There is no part "${name}". Choose from: ${Object.keys(PARTS).join(', ')}, ${INTERFACES}.`)
  const lab = new Lab()
  for (const { work, ours, baseline, ratio, target, met } of await part(lab).finally(() => lab.close())) {
    printRow([work, ours, baseline, ratio, target, met === undefined ? '' : met ? 'yes' : '**no**'])
  }
}

if (names.includes(INTERFACES)) {
  console.log()
  printRow(INTERFACE_HEADINGS)
  printRow(INTERFACE_HEADINGS.map(() => '---'))
  for await (const row of interfaces()) printRow(row)
}
