import { serveThread } from '../../../../base/async/threads.ts'
import { operations } from './operations.ts'

serveThread(operations)
