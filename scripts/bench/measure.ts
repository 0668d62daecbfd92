import assert from 'node:assert/strict'

export type Work = () => unknown

/** What one measure gave in each round. */
export type Samples = readonly number[]

/** One comparison with a baseline from the same run. */
export interface Row {
  work: string
  ours: string
  baseline: string
  ratio: string
  target: string
  met?: boolean
}

export function median(values: Samples): number {
  const sorted = values.toSorted((a, b) => a - b)
  return ((sorted[(sorted.length - 1) >> 1] ?? Number.NaN) + (sorted[sorted.length >> 1] ?? Number.NaN)) / 2
}

export async function timeMs(work: Work): Promise<number> {
  const startedMs = performance.now()
  await work()
  return performance.now() - startedMs
}

/** What each measure gives in each round. They take turns, so a change in the machine's load meets them all alike. */
export async function inTurns<Name extends string>(
  { rounds, warmUp = Math.ceil(rounds / 5) }: { rounds: number; warmUp?: number },
  measures: Record<Name, () => Promise<number>>,
): Promise<Record<Name, Samples>> {
  const series = Object.entries<() => Promise<number>>(measures).map(([name, measure]) => ({
    name,
    measure,
    values: [] as number[],
  }))
  for (let round = -warmUp; round < rounds; round++) {
    for (const { measure, values } of series) {
      const value = await measure()
      if (round >= 0) values.push(value)
    }
  }
  return Object.fromEntries(series.map(({ name, values }) => [name, values])) as Record<Name, number[]>
}

export const timed = (work: Work) => (): Promise<number> => timeMs(work)

/** Runs a second, with `inFlight` under way at all times until `count` have begun or `longestMs` has passed. */
export async function perSecond(count: number, inFlight: number, work: Work, longestMs = Infinity): Promise<number> {
  const untilMs = performance.now() + longestMs
  let begun = 0
  const worker = async (): Promise<void> => {
    while (begun < count && performance.now() < untilMs) {
      begun++
      await work()
    }
  }
  const elapsedMs = await timeMs(() => Promise.all(Array.from({ length: inFlight }, worker)))
  return begun / (elapsedMs / 1000)
}

export function figure(value: number, unit = ''): string {
  const digits = value >= 100 ? Math.round(value).toLocaleString('en') : Number(value.toPrecision(value >= 1 ? 3 : 2))
  return `${digits}${unit}`
}

const LEAST_PAIRS = 5

/**
 * The ratio of two measures that took turns: its median over the pairs, and its range. Ten rounds or more are cut into
 * five stretches, each one pair, because the range of single short calls says nothing about their medians.
 */
export function pairedRatio(above: Samples, below: Samples): { ratio: number; text: string } {
  const rounds = above.length
  assert.ok(rounds >= LEAST_PAIRS && below.length === rounds, `A ratio needs at least ${LEAST_PAIRS} pairs.`)
  const pairs = rounds < 2 * LEAST_PAIRS ? rounds : LEAST_PAIRS
  const stretch = (samples: Samples, pair: number): number =>
    median(samples.slice(Math.floor((pair * rounds) / pairs), Math.floor(((pair + 1) * rounds) / pairs)))
  const ratios = Array.from({ length: pairs }, (_, pair) => stretch(above, pair) / stretch(below, pair))
  const ratio = median(ratios)
  return { ratio, text: `${figure(ratio, 'x')} (${figure(Math.min(...ratios))} to ${figure(Math.max(...ratios))})` }
}

export interface Comparison {
  work: string
  ours: Samples
  /** What the baseline is. */
  against: string
  baseline: Samples
  /** Writes one sample with its unit. By default samples are milliseconds. */
  show?: (value: number) => string
  /**
   * `atMost` bounds a cost: ours over the baseline's. `atLeast` bounds a rate, likewise. `timesFaster` is for times,
   * and turns the ratio over. Without a target, the ratio is ours over the baseline's.
   */
  target?: { atMost: number } | { atLeast: number } | { timesFaster: number }
}

export const inSeconds = (ms: number): string => figure(ms / 1000, ' s')

/** Every row with a ratio is made here, from the samples that `inTurns` gave. */
export function ratioRow({ work, ours, against, baseline, show = (ms) => figure(ms, ' ms'), target }: Comparison): Row {
  const { ratio, text } = target && 'timesFaster' in target ? pairedRatio(baseline, ours) : pairedRatio(ours, baseline)
  const row = { ...plainRow(work, show(median(ours)), `${against}: ${show(median(baseline))}`), ratio: text }
  if (!target) return row
  if ('atMost' in target) return { ...row, target: `at most ${target.atMost}x`, met: ratio <= target.atMost }
  const least = 'atLeast' in target ? target.atLeast : target.timesFaster
  return { ...row, target: `at least ${least}x`, met: ratio >= least }
}

export function ceilingRow(work: string, value: number, most: number, unit: string, baseline = ''): Row {
  return {
    work,
    ours: figure(value, unit),
    baseline,
    ratio: '',
    target: `at most ${figure(most, unit)}`,
    met: value <= most,
  }
}

/** A figure that has no target. */
export function plainRow(work: string, ours: string, baseline = ''): Row {
  return { work, ours, baseline, ratio: '', target: '' }
}
