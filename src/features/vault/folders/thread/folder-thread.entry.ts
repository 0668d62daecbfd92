import { serveThread } from '../../../../base/async/threads.ts'
import { compressionLoaded } from './compression.ts'
import { operations } from './operations.ts'

await compressionLoaded
serveThread(operations)
