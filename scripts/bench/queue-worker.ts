// The other baseline: a BullMQ worker that echoes, on the Redis at the port that it is given. It prints its queue's name.
import { Worker } from 'bullmq'

const connection = { host: '127.0.0.1', port: Number(process.argv[2]) }
const worker = new Worker('echo', async (job) => job.data, { connection, concurrency: 256 })
await worker.waitUntilReady()
console.log(worker.name)
