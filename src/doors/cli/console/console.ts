import { join } from 'node:path'
import { readTextIfPresent, writePrivateFile } from '../../../base/store/files.ts'
import { decodeText } from '../../../base/values/decode.ts'
import type { Owner } from '../../../features/owner/device/owner-api.ts'
import { hasPassphrase } from '../passphrases.ts'
import { AGENT_COMMANDS, COMMANDS, runLine } from './commands.ts'
import { complete, type Vocabulary } from './completion.ts'
import { Conversation } from './conversation.ts'
import { Screen, type Terminal } from './screen.ts'

export interface ConsoleOptions extends Partial<Terminal> {
  timeoutMs?: number
}

/** Lines that may hold a secret setting stay out of the history file. */
const SECRET = /^\s*\/.*(key|token|mcp[_-]servers)/i

/**
 * The owner's console, until the person leaves or the input ends. Piped lines run one after another.
 * Resolves with whether every one of them succeeded.
 */
export async function runConsole(owner: Owner, options: ConsoleOptions = {}): Promise<boolean> {
  const { input = process.stdin, output = process.stdout, timeoutMs } = options
  const historyFile = join(owner.home, 'console-history')
  const history = (await readTextIfPresent(historyFile))?.split('\n').filter(Boolean) ?? []
  const leaving = new AbortController()
  const closed = Promise.withResolvers<void>()
  let succeeded = true

  const attempt = async (work: () => Promise<void>): Promise<void> => {
    try {
      await work()
    } catch (error) {
      succeeded = false
      conversation.fail(error)
    }
    screen.setLive('')
  }
  const screen = new Screen(
    { input, output },
    {
      history,
      complete: (line) => complete(line, vocabularyOf(conversation)),
      onLine(typed) {
        if (screen.isInteractive) {
          const line = typed.trim()
          // At a terminal nothing waits its turn, so `/stop` and `/approve` work while a reply streams.
          if (!conversation.answer(line) && line !== '') void attempt(() => runLine(conversation, line))
        } else queue = queue.then(() => attempt(() => runPipedLine(conversation, Buffer.from(typed, 'latin1'))))
      },
      onInterrupt() {
        if (conversation.answer(undefined)) return
        if (conversation.speaking === 1) void attempt(() => conversation.chat('/stop'))
        else screen.close()
      },
      onClose: closed.resolve,
    },
  )
  // Latin-1 keeps every byte of a piped line, so that its real encoding can be checked.
  if (!screen.isInteractive) input.setEncoding('latin1')
  const conversation = new Conversation(owner, screen, { timeoutMs, signal: leaving.signal })
  let watching: Promise<void> | undefined
  let queue = attempt(async () => {
    // Notices name their agents, and none may slip by while the agent is asked what waits.
    conversation.agents = await owner.agents()
    if (leaving.signal.aborted) return
    watching = owner.watch((notice) => conversation.hear(notice), leaving.signal)
    await conversation.connect()
  })

  await closed.promise
  if (!screen.isInteractive) await queue
  leaving.abort()
  await watching
  // The history is in the clear, so a home with a passphrase keeps none.
  if (screen.isInteractive && !(await hasPassphrase(owner.home)))
    await writePrivateFile(historyFile, history.filter((line) => !SECRET.test(line)).join('\n'))
  return succeeded || screen.isInteractive
}

async function runPipedLine(conversation: Conversation, bytes: Buffer): Promise<void> {
  const line = decodeText(bytes, 'A line of the input').trim()
  if (line !== '') await runLine(conversation, line)
}

function vocabularyOf({ held, skills, settings, agents }: Conversation): Vocabulary {
  const ids = [...held.keys()]
  const names = [...Object.keys(COMMANDS), ...AGENT_COMMANDS.split(' ')].sort()
  return new Map<string, readonly string[] | 'files'>([
    ...names.map((name): [string, string[]] => [name, []]),
    ['/approve', ids],
    ['/deny', ids],
    ['/call', skills],
    ['/set', settings],
    ['/use', agents.map(({ name, address }) => name || address)],
    ['/put', 'files'],
  ])
}
