// A device's counter jumps at each start and each restore. Another home with the same device id, such as an original
// that comes back after its copy has run, goes on inside such a jump. Its numbers are low, and yet no repeats.
import * as z from 'zod'
import { RESERVED_AT_ONCE } from './sequence-numbers.ts'

const MAX_RANGES = 8

/** Ranges that a peer's counter has jumped over, without their ends. No number in one has been seen. */
export const skippedSchema = z.array(z.tuple([z.number(), z.number()]))
export type Skipped = z.infer<typeof skippedSchema>

export function isUnseen(number: number, highest: number, skipped: Skipped): boolean {
  return number > highest || skipped.some(([low, high]) => low < number && number < high)
}

/** The widest ranges that are left once `number` is seen. What lies just below it is from the same run, and is over. */
export function skippedAfter(number: number, highest: number, skipped: Skipped): Skipped {
  const below = number - RESERVED_AT_ONCE
  if (number > highest && below <= highest) return skipped
  const ranges = skipped.flatMap(([low, high]): Skipped => {
    const isInside = low < number && number < high
    return isInside
      ? [
          [low, below],
          [number, high],
        ]
      : [[low, high]]
  })
  ranges.push([highest, below])
  const widthOf = ([low, high]: Skipped[number]): number => high - low
  return ranges
    .filter((range) => widthOf(range) > 1)
    .sort((a, b) => widthOf(b) - widthOf(a))
    .slice(0, MAX_RANGES)
}
