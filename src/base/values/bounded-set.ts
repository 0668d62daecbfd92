/** Adds the item. If the set then has more than `limit`, its oldest item is removed and returned. */
export function addBounded<Item>(set: Set<Item>, item: Item, limit: number): Item | undefined {
  if (set.add(item).size <= limit) return undefined
  const [oldest = item] = set
  set.delete(oldest)
  return oldest
}
