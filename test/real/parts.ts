import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { messageOf } from '../../src/base/values/errors.ts'

/** Throws if the part at this path cannot be used. */
type Check = (path: string) => void

/** A program must run, and its help must have a word that only the right program's has. */
function programThatSays(word: string): Check {
  return (path) => {
    const { error, stdout, stderr } = spawnSync(path, ['--help'], { encoding: 'utf8', timeout: 30_000 })
    if (error) throw error
    const help = stdout + stderr
    if (!help.includes(word)) throw new Error(`its --help does not mention ${word}: ${help.trim().split('\n')[0]}`)
  }
}

function moduleNamed(wanted: string): Check {
  return (path) => {
    const { name } = JSON.parse(readFileSync(join(path, 'manifest.json'), 'utf8'))
    if (name !== wanted) throw new Error(`it is the module ${name}`)
    // A host reports a load as done even if the plugin cannot be opened.
    const { status, stdout, stderr } = spawnSync('ldd', [join(path, `${name}_plugin.so`)], { encoding: 'utf8' })
    const missing = /^.*not found.*$/m.exec(stdout)?.[0]
    if (status !== 0 || missing) throw new Error(`its plugin cannot be opened: ${(missing ?? stderr).trim()}`)
  }
}

function guestProgram(path: string) {
  if (readFileSync(path).toString('latin1', 0, 4) !== 'R0BF') throw new Error('it is not a RISC Zero program')
}

const NEEDED = {
  LOGOSCORE_BIN: { what: 'the logoscore program', check: programThatSays('load-module') },
  LOGOSCTL_BIN: { what: 'the logosctl program', check: programThatSays('logosctl') },
  LGX_BIN: { what: 'the lgx program', check: programThatSays('verify') },
  LEZ_SEQUENCER_BIN: { what: 'a standalone LEZ v0.2 sequencer', check: programThatSays('--listen-address') },
  LEZ_WALLET_BIN: { what: "LEZ's wallet program", check: programThatSays('auth-transfer') },
  LEZ_TOKEN_PROGRAM: { what: "the binary of LEZ's token program", check: guestProgram },
  LEZ_CORE_DIR: { what: 'the folder of the module lez_core', check: moduleNamed('lez_core') },
  DELIVERY_MODULE_DIR: { what: 'the folder of delivery_module', check: moduleNamed('delivery_module') },
  DELIVERY_NODE_BIN: { what: 'the Logos Delivery node', check: programThatSays('--entry-layer') },
  STORAGE_NODE_BIN: { what: 'the Logos Storage node', check: programThatSays('--api-bindaddr') },
}

export type Parts = Record<keyof typeof NEEDED, string>

/**
 * The path of every real part but those that `REAL_WITHOUT` lists. Throws one error that names each part that is not
 * given or cannot be used.
 */
export function findParts(env: NodeJS.ProcessEnv): Parts {
  const parts = {}
  const problems: string[] = []
  const leftOut = env.REAL_WITHOUT?.split(',') ?? []
  for (const [variable, { what, check }] of Object.entries(NEEDED)) {
    if (leftOut.includes(variable)) continue
    const given = env[variable]?.trim()
    if (!given) {
      problems.push(`${variable} is not set. It names ${what}.`)
      continue
    }
    parts[variable] = resolve(given)
    try {
      check(parts[variable])
    } catch (error) {
      problems.push(`${variable} is ${given}, which cannot be used as ${what}: ${messageOf(error)}`)
    }
  }
  if (problems.length > 0) throw new Error(['Nothing was run (see docs/testing.md).', ...problems].join('\n  '))
  return parts as Parts
}
