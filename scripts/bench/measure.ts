export type Work = () => unknown

/** One comparison with a baseline from the same run. */
export interface Row {
  work: string
  ours: string
  baseline: string
  ratio: string
  target: string
  met?: boolean
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b)
  return ((sorted[(sorted.length - 1) >> 1] ?? Number.NaN) + (sorted[sorted.length >> 1] ?? Number.NaN)) / 2
}

export async function timeMs(work: Work): Promise<number> {
  const startedMs = performance.now()
  await work()
  return performance.now() - startedMs
}

/** The median of what each measure gives. They take turns, so a change in the machine's load meets them all alike. */
export async function inTurns<Name extends string>(
  { rounds, warmUp = Math.ceil(rounds / 5) }: { rounds: number; warmUp?: number },
  measures: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number>> {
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
  return Object.fromEntries(series.map(({ name, values }) => [name, median(values)])) as Record<Name, number>
}

export const timed = (work: Work) => (): Promise<number> => timeMs(work)

/** Runs a second, with `inFlight` under way at all times until `count` have begun. */
export async function perSecond(count: number, inFlight: number, work: Work): Promise<number> {
  let begun = 0
  const worker = async (): Promise<void> => {
    while (begun++ < count) await work()
  }
  return count / ((await timeMs(() => Promise.all(Array.from({ length: inFlight }, worker)))) / 1000)
}

export function figure(value: number, unit = ''): string {
  const digits = value >= 100 ? Math.round(value).toLocaleString('en') : Number(value.toPrecision(value >= 1 ? 3 : 2))
  return `${digits}${unit}`
}

/** A row for a cost that may be at most `most` times the baseline's. */
export function costRow(work: string, oursMs: number, baseline: string, baselineMs: number, most: number): Row {
  const ratio = oursMs / baselineMs
  return {
    work,
    ours: figure(oursMs, ' ms'),
    baseline: `${baseline}: ${figure(baselineMs, ' ms')}`,
    ratio: figure(ratio, 'x'),
    target: `at most ${most}x`,
    met: ratio <= most,
  }
}

/** A row for a speed that must be at least `least` times the baseline's. */
export function speedRow(work: string, ours: string, baseline: string, ratio: number, least: number): Row {
  return { work, ours, baseline, ratio: figure(ratio, 'x'), target: `at least ${least}x`, met: ratio >= least }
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
