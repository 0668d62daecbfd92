import { serveThread } from '../../base/async/threads.ts'
import { cipherOperations } from './cipher-operations.ts'

serveThread(cipherOperations)
