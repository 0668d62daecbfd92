import { execFileSync } from 'node:child_process'
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished, vi } from 'vitest'
import { entryPath } from '../../src/base/package.ts'
import { confinePath } from '../../src/core/gate/paths.ts'
import { operator, tempDir, testCore } from '../support/core.ts'

/** A program of two chunks, whose every run is a new process. */
function program() {
  const [code, base] = [join(tempDir(), 'code'), tempDir()]
  mkdirSync(code)
  const write = (word: string) => writeFileSync(join(code, 'word.cjs'), `module.exports = () => '${word}'`)
  write('one')
  writeFileSync(join(code, 'main.cjs'), "process.stdout.write(require('./word.cjs')())")
  const script = `import { CodeCache } from '${entryPath('code-cache')}'
    new CodeCache('${code}', { savesAtExit: true }).require('./main.cjs')`
  const run = (XDG_CACHE_HOME = base) =>
    execFileSync(process.execPath, ['--input-type=module', '-e', script], { env: { XDG_CACHE_HOME }, encoding: 'utf8' })
  const folder = () => join(base, 'logos-agent', readdirSync(join(base, 'logos-agent'))[0])
  return { code, base, write, run, folder, cached: () => join(folder(), 'word.cjs') }
}

it('uses the bytecode of an earlier run, but never that of other source, even of the same length', () => {
  const { run, write, cached } = program()
  expect(run()).toBe('one')
  const { ino } = statSync(cached())
  expect([run(), statSync(cached()).ino]).toEqual(['one', ino])
  write('two')
  expect(run()).toBe('two')
})

it('replaces bytecode that is damaged, and removes that of chunks which are gone', () => {
  const { code, run, cached, folder } = program()
  writeFileSync(join(code, 'former.cjs'), '')
  run()
  writeFileSync(join(folder(), 'former.cjs'), '')
  rmSync(join(code, 'former.cjs'))
  writeFileSync(cached(), readFileSync(cached(), 'latin1').replace('one', 'bad'), 'latin1')
  expect(run()).toBe('one')
  expect(readFileSync(cached(), 'latin1')).not.toContain('bad')
  expect(readdirSync(folder())).toEqual(['main.cjs', 'word.cjs'])
})

it('runs without a cache where others could write to it, or where none can be made', () => {
  const { code, base, run, folder } = program()
  chmodSync(base, 0o777)
  expect([run(), readdirSync(folder())]).toEqual(['one', []])
  expect(run(join(code, 'main.cjs'))).toBe('one')
})

it('runs without a cache that others could replace from a folder further up, also behind a link', () => {
  const { base, run } = program()
  const [cache, link] = [join(base, 'shared/mine/cache'), join(base, 'link')]
  mkdirSync(cache, { recursive: true, mode: 0o700 })
  symlinkSync(cache, link)
  chmodSync(join(base, 'shared'), 0o777)
  expect([run(cache), run(link)]).toEqual(['one', 'one'])
  expect(readdirSync(cache, { recursive: true }).filter((path) => path.endsWith('.cjs'))).toEqual([])
})

it.each(['.cache', 'chosen'])('closes the cache in %s to skills, even if the files folder holds it', async (name) => {
  const user = tempDir()
  vi.stubEnv('HOME', user)
  vi.stubEnv('XDG_CACHE_HOME', join(user, 'chosen'))
  onTestFinished(() => vi.unstubAllEnvs())
  const core = testCore()
  core.config.filesDir.set(user)
  const confine = (path: string) => confinePath(core, { caller: operator, handedPaths: [] }, path)
  await expect(confine(`${name}/logos-agent/any/cli.cjs`)).rejects.toMatchObject({ code: 'forbidden' })
  expect(await confine(`${name}/other`)).toBe(join(user, name, 'other'))
})
