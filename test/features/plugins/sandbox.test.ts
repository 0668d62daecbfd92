import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest'
import { packagePath } from '../../../src/base/package.ts'
import { assertHidable, homesIn } from '../../../src/features/plugins/sandbox/home-search.ts'
import { systemSoftware } from '../../../src/features/plugins/sandbox/software.ts'
import { testNetwork } from '../../support/agents.ts'
import { tempDir } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'
import { agentWith, breakSandbox, needsSandbox, script, writeFiles } from '../../support/skills.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

vi.mock('../../../src/features/plugins/sandbox/software.ts', { spy: true })

const shell = (name, line) => ({ name, description: 'A test.', command: ['sh', '-c', line], stdin: 'text' })

/** A command and a script that each give the text of the file that they are asked for, or nothing. */
const READERS = {
  'cat.json': shell('cat', 'cat "$(cat)"; true'),
  'read.mjs': script('read', `return (await import('node:fs/promises')).readFile(params.text, 'utf8').catch(() => '')`),
}

async function readBy(agent, path) {
  return [(await agent.call('cat', { text: path })).output, await agent.call('read', { text: path })]
}

const phraseOf = (home) => join(home, 'recovery-phrase')
const otherHome = (path) => writeFiles(path, { 'recovery-phrase': 'their words', 'home.json': {} })
const findingOf = async (call, name) => (await call('meta.doctor')).result.findings.find(({ check }) => check === name)

/** A server of the test's own on loopback, and skills that fetch its page. */
async function fetchers() {
  const server = createServer((_, response) => response.end('reached'))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const fetching = `fetch('http://127.0.0.1:${server.address().port}').then((page) => page.text(), () => 'cut off')`
  return {
    'a.mjs': `const atLoad = await ${fetching}\n${script('a', `return [atLoad, await ${fetching}]`)}`,
    'b.json': { name: 'b', description: 'A test.', command: ['node', '-e', `${fetching}.then(console.log)`] },
  }
}

it('a folder that can be entered but not listed is hidden, since a home may lie in it', async () => {
  const dir = tempDir()
  const unlisted = join(dir, 'unlisted')
  otherHome(join(unlisted, 'owner'))
  chmodSync(dir, 0o755)
  chmodSync(unlisted, 0o111)
  // Root may list any folder.
  const user = process.geteuid()
  process.seteuid(user || 65_534)
  const hidden = await homesIn([dir]).finally(() => process.seteuid(user))
  chmodSync(unlisted, 0o700)
  expect(hidden).toEqual([unlisted])
})

it('a file in the files folder is no skill, also when the skills folder holds that folder', async () => {
  const skills = writeFiles(tempDir(), { 'files/skill.mjs': script('downloaded', 'return 1') })
  const { call } = await agentWith({}, { skills_dir: skills, files_dir: join(skills, 'files') })
  expect((await call('meta.reload')).result).toEqual({ loaded: [], failed: [] })
})

describe('in the sandbox', () => {
  beforeEach(needsSandbox)

  it.each([
    ['the skills folder is in the home', 'agent', 'agent/skills'],
    ['the home is in the skills folder', 'skills/deep/agent', 'skills'],
    ['the home is among the npm packages', 'node_modules/agent', 'skills'],
    ['the home is in a folder that every skill may read', 'opt/agent', 'skills'],
    ['the home is named through a link', 'link/agent', 'skills'],
  ])('no skill reads a home when %s', async (_, homePath, skillsPath) => {
    const dir = tempDir()
    const home = join(dir, homePath)
    const skills = writeFiles(join(dir, skillsPath), { ...READERS, 'data.txt': 'its own' })
    const shared = writeFiles(join(dir, 'opt'), { 'tool.txt': 'shared' })
    const others = [join(skills, 'a/b/owner'), join(shared, 'owner'), join(dir, 'node_modules/a/owner')].map(otherHome)
    symlinkSync(skills, join(dir, 'link'))
    symlinkSync(phraseOf(home), join(skills, 'words'))
    symlinkSync(home, join(skills, 'folder'))
    const agent = await testNetwork().agent({ home, settings: { skills_dir: skills, sandbox_folders: [shared] } })

    expect(await readBy(agent, 'data.txt')).toEqual(['its own', 'its own'])
    expect(await readBy(agent, join(shared, 'tool.txt'))).toEqual(['shared', 'shared'])
    const secrets = [
      ...[home, ...others, 'folder', `/proc/${process.pid}/root${home}`, `/proc/1/root${home}`].map(phraseOf),
      join(home, 'agent.db'),
      'words',
    ]
    expect(readFileSync(join(skills, 'words'), 'utf8').split(' ')).toHaveLength(24)
    for (const path of secrets) expect(await readBy(agent, path), path).toEqual(['', ''])
  })

  it("no skill reads a wallet in memory, or a service's passphrase, in a folder that it is shown", async () => {
    const shared = writeFiles(tempDir(), { 'tool.txt': 'shared', 'user/logos-agent.service.env': 'AGENT_PASSPHRASE=a' })
    vi.stubEnv('AGENT_MEMORY_DIR', shared)
    onTestFinished(() => vi.unstubAllEnvs())
    const settings = { skills_dir: writeFiles(tempDir(), READERS), sandbox_folders: [shared], files_dir: shared }
    const other = await testNetwork().agent({ passphrase: 'b' })
    const agent = await testNetwork().agent({ passphrase: 'a', settings })
    const wallets = [agent, other].map(({ core }) => join(core.workFolder('wallet'), 'storage-1.json'))

    expect(await readBy(agent, join(shared, 'tool.txt'))).toEqual(['shared', 'shared'])
    for (const path of [...wallets, join(shared, 'user/logos-agent.service.env')]) {
      expect(readFileSync(path, 'utf8')).not.toBe('')
      expect(await readBy(agent, path), path).toEqual(['', ''])
      expect(await agent.reply('storage.upload', { path })).toMatchObject({ code: 'forbidden' })
    }
  })

  it("a home among the system's software is hidden, or refused if it lies too deep to be found", async () => {
    const system = writeFiles(tempDir(), { 'tool.txt': 'installed' })
    vi.mocked(systemSoftware).mockReturnValue([...systemSoftware(), system])
    onTestFinished(() => vi.mocked(systemSoftware).mockReset())
    const other = await testNetwork().agent({ home: join(system, 'logos-agent/agent') })
    const agent = await testNetwork().agent({ settings: { skills_dir: writeFiles(tempDir(), READERS) } })
    expect(await readBy(agent, join(system, 'tool.txt'))).toEqual(['installed', 'installed'])
    expect(await readBy(agent, phraseOf(other.home))).toEqual(['', ''])
    await expect(testNetwork().agent({ home: join(system, 'a/b/agent') })).rejects.toThrow('cannot be hidden there')
    expect(existsSync(join(system, 'a'))).toBe(false)
  })

  it('a home that is made later is hidden too', async () => {
    const dir = writeFiles(tempDir(), { 'node_modules/a/index.js': '' })
    const skills = writeFiles(join(dir, 'skills'), READERS)
    const agent = await testNetwork().agent({ settings: { skills_dir: skills } })
    expect(await readBy(agent, 'cat.json')).not.toContain('')
    const homes = [join(skills, 'owner'), join(dir, 'node_modules/a/owner')].map(otherHome)
    await agent.call('meta.reload')
    for (const home of homes) expect(await readBy(agent, phraseOf(home))).toEqual(['', ''])
  })

  it('no home is made where a running skill would see it', async () => {
    const skills = writeFiles(tempDir(), { 'read.mjs': READERS['read.mjs'] })
    const network = testNetwork({ clock: new VirtualClock() })
    const agent = await network.agent({ settings: { skills_dir: skills } })
    const home = join(skills, 'a/second')
    await expect(network.agent({ home })).rejects.toThrow(`lies in ${skills}, which a running skill`)
    expect(existsSync(home)).toBe(false)
    await agent.stop()
    await expect.poll(() => assertHidable(home)).toBeUndefined()
  })

  it("a link in the place of a skill's file or packages opens nothing", async () => {
    const home = otherHome(tempDir())
    const documents = writeFiles(tempDir(), { 'diary.txt': 'private' })
    const skills = writeFiles(tempDir(), READERS)
    symlinkSync(phraseOf(home), join(skills, 'words.json'))
    symlinkSync(documents, join(skills, 'node_modules'))
    const agent = await testNetwork().agent({ settings: { skills_dir: skills } })
    expect((await agent.call('meta.reload')).failed).toMatchObject([{ error: `It leads into the home ${home}.` }])
    expect(await readBy(agent, 'node_modules/diary.txt')).toEqual(['', ''])
  })

  it('a home cannot be the skills folder', async () => {
    const home = writeFiles(tempDir(), READERS)
    const agent = await testNetwork().agent({ home, settings: { skills_dir: home } })
    for (const name of ['cat', 'read']) expect((await agent.reply(name)).error).toContain('is a home')
  })

  it("a command has a scratch folder, and not the agent's socket, variables or processes", async () => {
    const machine = testMachine({ AGENT_MODEL_KEY: 'sk-hush' })
    const home = machine.home('agent')
    const line = `echo kept > "$TMPDIR/a"; cat /tmp/a; touch new /new /dev/new; ls -A new /new /dev/new agent
      cat /proc/*/environ /proc/*/cmdline | grep -a -c -e "sk-[h]ush" -e "--skills-[d]ir"
      head -c 100M /dev/zero > /tmp/big || echo full`
    writeFiles(machine.dir, { 'look.json': shell('look', line) })
    await home.up(['--skills-dir', machine.dir])
    await home.call('meta.configure', { key: 'skill_memory_mb', value: 96 })
    expect(existsSync(join(home.path, 'agent.sock'))).toBe(true)
    expect(await home.call('look')).toEqual({ output: 'kept\nagent:\n0\nfull\n' })
  })

  it('a skill in a folder of its own has its npm packages, and no other skill sees it', async () => {
    const skills = writeFiles(tempDir(), {
      ...READERS,
      'one/skill.mjs': `import twice from 'twice'\n${script('one', 'return twice(21)')}`,
      'one/node_modules/twice/index.js': 'module.exports = (n) => n * 2',
      'one/key.txt': 'private',
      'two/skill.json': shell('two', 'ls .. ../one; true'),
    })
    const agent = await testNetwork().agent({ settings: { skills_dir: skills } })
    expect(await agent.call('one')).toBe(42)
    expect(await agent.call('two')).toEqual({ output: '..:\ntwo\n' })
    expect(await readBy(agent, 'one/key.txt')).toEqual(['', ''])
  })

  it('the owner can cut a skill off from the network, at once and while it loads', async () => {
    const { call, core } = await agentWith(await fetchers())
    const results = async () => [(await call('a')).result, (await call('b')).result.output.trim()]
    expect(await results()).toEqual([['reached', 'reached'], 'reached'])
    const configure = (value) =>
      core.gate.call({ kind: 'operator', door: 'mcp' }, 'meta.configure', { key: 'offline_skills', value })
    expect(await configure('a, B')).toMatchObject({ ok: true })
    expect(await results()).toEqual([['cut off', 'cut off'], 'cut off'])
    expect(await configure('a')).toMatchObject({ code: 'forbidden' })
    core.settings.apply({ offline_skills: 'b' })
    await call('meta.reload')
    expect(await results()).toEqual([['reached', 'reached'], 'cut off'])
    core.settings.apply({ offline_skills: 'a' })
    await call('meta.reload')
    expect(await results()).toEqual([['cut off', 'cut off'], 'reached'])
  })

  it('a skill that is cut off stays so under a name that it gives itself later', async () => {
    const files = await fetchers()
    const skills = writeFiles(tempDir(), files)
    const first = await testNetwork().agent({ settings: { skills_dir: skills, offline_skills: 'a,b' } })
    await first.stop()
    writeFiles(skills, { 'a.mjs': files['a.mjs'].replace(/name: ?['"]a['"]/, "name: 'renamed'") })
    writeFiles(skills, { 'b.json': { ...files['b.json'], name: 'other' } })
    const agent = await first.restart()
    expect(await agent.call('renamed')).toEqual(['cut off', 'cut off'])
    expect(await agent.call('other')).toEqual({ output: 'cut off\n' })
    agent.core.settings.apply({ offline_skills: [] })
    await agent.call('meta.reload')
    expect(await agent.call('renamed')).toEqual(['reached', 'reached'])
    const byFile = { key: 'offline_skills', value: 'a.mjs' }
    await agent.core.gate.call({ kind: 'operator', door: 'mcp' }, 'meta.configure', byFile)
    expect(await agent.call('renamed')).toEqual(['cut off', 'cut off'])
  })

  it('an MCP server can write where its entry says, and reads no home', async () => {
    const dir = tempDir()
    const home = join(dir, 'agent')
    const owner = otherHome(join(dir, 'deep/owner'))
    const elsewhere = writeFiles(tempDir(), { 'diary.txt': 'private' })
    const peek =
      'cat "$0/agent/recovery-phrase" "$0/deep/owner/recovery-phrase" "$1/diary.txt" > "$0/seen"; exec node "$2"'
    const fixture = packagePath('test/features/mind/fixtures/mcp-server.mjs')
    const files = { command: 'sh', args: ['-c', peek.replace('$1', elsewhere), dir, '', fixture] }
    const nosy = { command: 'node', args: [fixture, owner] }
    const agent = await testNetwork().agent({ home, settings: { mcp_servers: { files, nosy } } })
    await expect
      .poll(async () => (await agent.call('mcp.tools')).servers)
      .toMatchObject([
        { skills: expect.arrayContaining(['mcp.files.addup']) },
        { problem: expect.stringContaining('is in a home') },
      ])
    expect(readFileSync(join(dir, 'seen'), 'utf8')).toBe('')
  })

  it('doctor says that it works', async () => {
    expect(await findingOf((await agentWith({})).call, 'sandbox')).toMatchObject({ state: 'ok' })
  })
})

describe('without a sandbox', () => {
  beforeEach(breakSandbox)

  it('a wrapped command is refused, until the owner trusts that very file', async () => {
    const { call, core, folder } = await agentWith({ 'a.json': shell('a', 'echo one') })
    const refusal = {
      code: 'forbidden',
      error: expect.stringMatching(/No permissions.*user namespaces.*trusted_commands/),
    }
    expect(await call('a')).toMatchObject(refusal)
    const trust = { key: 'trusted_commands', value: 'a' }
    expect(await core.gate.call({ kind: 'operator', door: 'mcp' }, 'meta.configure', trust)).toMatchObject({
      ok: false,
    })
    await call('meta.configure', trust)
    expect((await call('a')).result).toEqual({ output: 'one\n' })
    writeFiles(folder, { 'a.json': shell('a', 'echo two') })
    await call('meta.reload')
    expect(await call('a')).toMatchObject(refusal)
  })

  it('doctor says how to mend it', async () => {
    const { call } = await agentWith({})
    expect(await findingOf(call, 'sandbox')).toMatchObject({
      state: 'warning',
      mend: expect.stringContaining('namespaces'),
    })
    vi.stubEnv('PATH', tempDir())
    expect((await findingOf(call, 'sandbox')).mend).toContain('apt-get install bubblewrap')
  })

  it('a script reads its folder and packages but no home, and cannot write, start or signal', async () => {
    const body = `const fs = await import('node:fs'), child = await import('node:child_process')
      const codeOf = (work) => { try { work(); return 'allowed' } catch (error) { return error.code ?? error.name } }
      return [() => fs.readFileSync('data.txt'), () => fs.readFileSync('agent/recovery-phrase'), () => fs.readFileSync('a/owner/recovery-phrase'),
        () => fs.writeFileSync('new.json', ''), () => child.execSync('true'), () => process.kill(process.pid, 0)].map(codeOf)`
    const skills = writeFiles(tempDir(), {
      'peek.mjs': `import 'dep'\n${script('peek', body)}`,
      'node_modules/dep/index.js': '',
      'data.txt': '',
      '*': '',
    })
    otherHome(join(skills, 'a/owner'))
    const agent = await testNetwork().agent({ home: join(skills, 'agent'), settings: { skills_dir: skills } })
    expect(await agent.call('peek')).toEqual(['allowed', ...Array(4).fill('ERR_ACCESS_DENIED'), 'TypeError'])
  })

  it('a script has the network, but no Unix socket', async () => {
    const path = join(tempDir(), 'service.sock')
    const server = createServer()
    await once(server.listen(path), 'listening')
    onTestFinished(() => void server.close())
    const body = `const socket = (await import('node:net')).connect(params.path)
      return new Promise((resolve) => socket.on('connect', () => resolve(socket.destroy() && 'reached')).on('error', ({ code }) => resolve(code)))`
    const { call } = await agentWith({ 'a.mjs': (await fetchers())['a.mjs'], 'dial.mjs': script('dial', body) })
    expect((await call('dial', { path })).result).toBe('EACCES')
    expect((await call('a')).result).toEqual(['reached', 'reached'])
  })

  it.each(['recovery-phrase', '.'])('a script is refused if a link leads to %s in the home', async (target) => {
    const home = tempDir()
    const skills = writeFiles(join(home, 'skills'), READERS)
    symlinkSync(join(home, target), join(skills, 'link'))
    const agent = await testNetwork().agent({ home })
    expect((await agent.reply('read', { text: 'link' })).error).toContain(`It could follow the link ${skills}/link.`)
  })

  it('a skill that is cut off from the network is refused, even if trusted', async () => {
    const { call } = await agentWith(await fetchers(), { offline_skills: 'a,b', trusted_commands: 'b' })
    for (const name of ['a', 'b']) expect((await call(name)).error).toContain('cannot be cut off from the network')
  })

  it('an MCP server is started only if it is trusted', async () => {
    const server = { command: 'node', args: [packagePath('test/features/mind/fixtures/mcp-server.mjs')] }
    const agent = await testNetwork().agent({
      settings: { mcp_servers: { a: server, b: { ...server, trusted: true } } },
    })
    await expect
      .poll(async () => (await agent.call('mcp.tools')).servers)
      .toMatchObject([
        { problem: expect.stringContaining('"trusted": true'), skills: [] },
        { skills: expect.arrayContaining(['mcp.b.addup']) },
      ])
  })
})

it('a script loads under a launcher that makes /proc/self/exe name another program', async () => {
  const library = join(tempDir(), 'launcher.so')
  const source = `#include <string.h>
    #include <sys/syscall.h>
    extern "C" long syscall(long, ...);
    extern "C" long readlink(const char *path, char *into, size_t size) {
      if (strcmp(path, "/proc/self/exe") != 0) return syscall(SYS_readlinkat, -100, path, into, size);
      return strlen(strncpy(into, "/usr/bin/false", size));
    }`
  execFileSync('g++', ['-shared', '-fPIC', '-x', 'c++', '-o', library, '-'], { input: source })
  const machine = testMachine({ LD_PRELOAD: library })
  expect(execFileSync(process.execPath, ['-p', 'process.execPath'], { env: machine.env }).toString()).toBe(
    '/usr/bin/false\n',
  )
  const home = machine.home('agent')
  mkdirSync(join(home.path, 'skills'), { recursive: true })
  writeFileSync(join(home.path, 'skills/a.mjs'), script('a', `return process.env.LD_PRELOAD ?? 'it runs'`))
  await home.up()
  expect(await home.call('a')).toBe('it runs')
})
