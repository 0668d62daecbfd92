import '../../../../base/async/polyfills.ts'
import { serveThread } from '../../../../base/async/threads.ts'
import { operations } from './operations.ts'

serveThread(operations)
