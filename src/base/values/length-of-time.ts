// Apart from duration.ts, so that the command line can print a length of time without loading zod.
const UNIT_SECONDS = { day: 86_400, hour: 3600, minute: 60, second: 1 }

/** Exactly, in the largest unit that fits: `1 day`, `90 minutes`. `secondsSchema` reads it back. */
export function formatSeconds(seconds: number): string {
  const fitting = Object.entries(UNIT_SECONDS).find(([, size]) => seconds >= size && seconds % size === 0)
  const [unit, size] = fitting ?? ['second', 1]
  return `${seconds / size} ${unit}${seconds === size ? '' : 's'}`
}
