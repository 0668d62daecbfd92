import { createInterface } from 'node:readline'

/** Asks the person at the terminal. With no terminal, the answer is no. */
export async function confirm(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return false
  const lines = createInterface({ input: process.stdin, output: process.stderr, prompt: `${question} [y/N] ` })
  lines.prompt()
  const answer = await new Promise<string>((resolve) => lines.once('line', resolve).once('close', () => resolve('')))
  lines.close()
  return isYes(answer)
}

export function isYes(answer: string): boolean {
  return /^y(es)?$/i.test(answer.trim())
}
