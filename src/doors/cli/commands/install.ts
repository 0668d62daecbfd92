import { resolve } from 'node:path'
import type { Command } from 'commander'
import { examples, Invocation } from '../invocation.ts'

type Options = { basecamp?: boolean; to?: string; from?: string; dev?: boolean; signer?: string }

export function registerInstall(program: Command): void {
  program
    .command('install')
    .description('put the module, and with --basecamp the owner app too, where a Logos host finds them')
    .option('--basecamp', "side-load both into Basecamp's folder (LOGOS_USER_DIR)")
    .option('--to <dir>', 'the folder that gets modules/ and plugins/ (default: this one)')
    .option('--from <dir>', 'the folder of the .lgx files [AGENT_BUNDLE_DIR]')
    .option('--dev', 'the host is a development build')
    .option('--signer <did>', 'refuse bundles that this did:jwk: did not sign')
    .addHelpText('after', examples('agent install --basecamp', 'agent install && logoscore -D -m ./modules'))
    .action(install)
}

async function install({ basecamp, to, from, dev = false, signer }: Options, command: Command): Promise<void> {
  const { output } = new Invocation(command)
  const { basecampFolder, bundlePath, installBundle } = await import('../logoscore/install.ts')
  const base = resolve(to || (basecamp ? basecampFolder(dev) : '.'))
  const installed = []
  for (const name of basecamp ? ['agent', 'agent_owner'] : ['agent']) {
    installed.push(await installBundle(bundlePath(name, from), { base, dev, signer }))
  }
  const lines = installed.map(
    ({ name, path, signer }) => `Installed ${name} in ${path} (${signer ? `signed by ${signer}` : 'unsigned'}).`,
  )
  const next = basecamp
    ? 'Restart Basecamp, and open agent_owner.'
    : `Give ${base}/modules to logoscore with -m, or to logosctl in modules_dirs.`
  output.result({ installed }, [...lines, next].join('\n'))
}
