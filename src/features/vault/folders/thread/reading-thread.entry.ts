import { serveThread } from '../../../../base/async/threads.ts'
import { readingOperations } from './reading-operations.ts'

serveThread(readingOperations)
