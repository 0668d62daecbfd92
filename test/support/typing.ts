import { callMethod } from '../../src/doors/control/methods.ts'

/** Calls skills as a command does, through the guards of the control socket. `emit` is given the call's progress. */
export function typingAt(core, door = 'cli') {
  const { call } = callMethod(core)
  return async (skill, params, { key, signal = new AbortController().signal, emit } = {}) => {
    const wants = { progress: emit !== undefined, chunks: false }
    return call({ door, skill, params, key, wants }, { signal, emit: emit ?? (() => {}) })
  }
}
