import { onTestFinished } from 'vitest'
import { tempDir } from './core.ts'
import { FLAVOURS, startStandInNode } from './rest-node.ts'
import { startWakuNode, WAKU_BIN } from './waku-node.ts'

export type TestNode = { url: string; start(): Promise<void>; stop(): Promise<void> }

/** A real go-waku node that stops when the test ends. */
export async function realNode(flags: string[] = []) {
  const node = await startWakuNode(tempDir(), flags)
  onTestFinished(node.stop)
  return node
}

/** Every kind of standalone node, for `describe.each`. */
export const NODES: { name: string; skip: boolean; start(): Promise<TestNode> }[] = [
  ...FLAVOURS.map((flavour) => ({
    name: `a ${flavour} stand-in`,
    skip: false,
    start: () => startStandInNode(flavour),
  })),
  { name: 'a real go-waku node (needs WAKU_BIN)', skip: !WAKU_BIN, start: () => realNode() },
]
