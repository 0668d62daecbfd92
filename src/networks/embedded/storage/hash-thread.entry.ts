import { serveThread } from '../../../base/async/threads.ts'
import { hashOperations } from './hash-operations.ts'

serveThread(hashOperations)
