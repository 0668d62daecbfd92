import '../values/polyfills.ts'
import { runProgram } from './program.ts'

await runProgram(process.argv)
