export type QueuePlace = { place: number; expected_seconds?: number }

/** Such as `number 2 in the wallet's queue, about 5 min to go`. */
export function describePlace({ place, expected_seconds: seconds }: QueuePlace): string {
  const where = `number ${place} in the wallet's queue`
  if (seconds === undefined) return where
  return `${where}, about ${seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`} to go`
}
