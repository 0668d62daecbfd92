import type { Finding } from '../../../core/gate/core.ts'
import { GOING_LIVE, RELEASE_SETS, withCommas } from '../../../networks/logos/going-live.ts'

/** How these modules, given as each name's version, fit the table of releases. */
export function releaseFindings(versions: ReadonlyMap<string, string>): Finding[] {
  const outdated = Object.entries(GOING_LIVE.oldestModules).flatMap(([name, oldest]): Finding[] => {
    const version = versions.get(name)
    if (!version || version.localeCompare(oldest, 'en', { numeric: true }) >= 0) return []
    const detail = `${name} ${version} is too old for the public network logos.test.`
    return [{ check: 'releases', state: 'warning', detail, mend: `To use that network, install ${oldest} or newer.` }]
  })
  const walletVersion = versions.get('lez_core')
  return walletVersion ? [walletRelease(walletVersion), ...outdated] : outdated
}

function walletRelease(version: string): Finding {
  const check = 'releases'
  const fitting = RELEASE_SETS.find(({ walletModule }) => version.startsWith(`${walletModule}.`))
  if (!fitting) {
    const known = RELEASE_SETS.map(({ walletModule }) => walletModule).join(' or ')
    const detail = `lez_core ${version} is not a release that this agent knows.`
    return { check, state: 'warning', detail, mend: `Install lez_core ${known}.` }
  }
  const { chain, sequencerUrl, tested } = fitting
  const proviso = tested ? '' : ' This agent was written from the source of that release, and has not run against it.'
  return { check, state: 'ok', detail: `lez_core ${version} fits LEZ ${chain}, as at ${sequencerUrl}.${proviso}` }
}

/** The facts of docs/guides/going-live.md that no check measures. The account is unknown until the wallet has opened. */
export function moneyFacts(publicAccount: string | undefined): Finding[] {
  const { baseUnitsPerLez, proof } = GOING_LIVE
  const facts = {
    funding: publicAccount
      ? `Send funds to ${publicAccount}. \`agent fund\` shows the private ways too.`
      : '`agent fund` shows where to send funds, once the wallet has opened.',
    unit: `1 LEZ is ${withCommas(baseUnitsPerLez)} base units, and a bare number is in base units.`,
    proofs: `A private payment takes a proof. Others report ${proof.shortestSeconds} s to ${proof.longestMinutes} minutes for one.`,
  }
  return Object.entries(facts).map(([check, detail]) => ({ check, state: 'ok', detail }))
}
