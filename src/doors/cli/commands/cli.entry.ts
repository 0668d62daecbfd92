import '../../../base/async/polyfills.ts'
import { runProgram } from './program.ts'

export const main = (): Promise<void> => runProgram(process.argv)
