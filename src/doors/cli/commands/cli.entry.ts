import '../../../base/async/polyfills.ts'
import { runProgram } from './program.ts'

await runProgram(process.argv)
