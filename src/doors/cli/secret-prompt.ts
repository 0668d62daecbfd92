import { createInterface } from 'node:readline'
import { AgentError } from '../../base/values/errors.ts'

/** Reads one line from the terminal without showing it. */
export function askSecret(question: string): Promise<string> {
  const lines = createInterface({ input: process.stdin, terminal: true, historySize: 0 })
  process.stderr.write(question)
  return new Promise<string>((resolve, reject) => {
    lines.once('line', resolve).once('close', () => reject(new AgentError('canceled', 'Nothing was entered.')))
  }).finally(() => {
    lines.close()
    process.stderr.write('\n')
  })
}
