import { execFileSync } from 'node:child_process'
import { cpSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { packagePath } from '../../../src/base/package.ts'
import { fromLogosJson, toLogosJson } from '../../../src/doors/module/bridge.ts'
import { tempDir } from '../../support/core.ts'
import { stageRuntime } from '../../support/module-host.ts'

const { encode, decoder } = createRequire(import.meta.url)(packagePath('build/out/agent_bridge.node'))
const run = (name, args, env = {}) =>
  execFileSync(packagePath(`build/out/${name}`), args, { env: { ...process.env, ...env }, encoding: 'utf8' })

describe('the frame codec', () => {
  it('keeps its wire form', () => {
    expect(encode('reply', 258, 'é').toString('hex')).toBe('0b000000010201000002000000c3a9')
  })

  it('carries any frames, wherever the stream is cut', () => {
    const text = fc.string({ unit: 'binary' })
    const frames = fc.array(fc.tuple(fc.constantFrom('call', 'event'), fc.nat(2 ** 32 - 1), text, text))
    fc.assert(
      fc.property(frames, fc.integer({ min: 1, max: 50 }), (sent, pieceSize) => {
        const received = []
        const take = decoder((...frame) => received.push(frame))
        const bytes = Buffer.concat(sent.map((frame) => encode(...frame)))
        for (let at = 0; at < bytes.length; at += pieceSize) take(bytes.subarray(at, at + pieceSize))
        expect(received).toEqual(sent)
      }),
      { seed: 1 },
    )
  })

  it('waits for a frame of 128 MiB, and refuses a larger one from its first four bytes', () => {
    expect(() => decoder(() => {})(Buffer.from([0, 0, 0, 8]))).not.toThrow()
    expect(() => decoder(() => {})(Buffer.from([1, 0, 0, 8]))).toThrow('over the limit of 128 MiB')
    expect(() => encode('nothing', 0)).toThrow('no known kind')
    expect(() => encode('reply', 0)).toThrow('wrong number of fields')
  })

  it('survives the fuzzer under the sanitizers', () => {
    expect(run('frame_fuzzer', ['1', '3000'])).toBe('3000 runs\n')
  })

  it("spells bytes in Logos's way", () => {
    const bytes = Buffer.from([0xfb, 0xff])
    expect(toLogosJson([bytes, { a: new Uint8Array(bytes) }])).toBe('[{"_bytes":"-_8"},{"a":{"_bytes":"-_8"}}]')
    expect(fromLogosJson('[{"_bytes":"-_8"},null]')).toEqual([bytes, null])
  })
})

describe('the shim', () => {
  it('outlasts an unruly child, under the sanitizers', () => {
    const runtime = stageRuntime(tempDir(), [])
    cpSync(packagePath('test/doors/module/programs/unruly-child.mjs'), join(runtime, 'dist/js/module.js'))
    const steps = run('shim_stress', [runtime]).trim().split('\n')
    expect(steps.map((line) => (line.startsWith('{') ? JSON.parse(line).code : line))).toEqual([
      '44',
      'interrupted',
      'interrupted',
      '44',
      'other_module',
      'limit_exceeded',
      'interrupted',
      'not_running',
    ])
  })

  it('says so when the runtime is missing', () => {
    const printed = expect.stringContaining('Node runtime cannot start (No such file or directory)')
    expect(() => run('embed', [tempDir(), 'health', '[]'])).toThrow(
      expect.objectContaining({ status: 1, stdout: printed }),
    )
  })
})
