// A peer that lies is the real agent with the frames of one task rewritten. A seller's lie changes what it sends, and
// a buyer's changes the quote that it acts on.
import { Outbox } from '../../src/core/channel/outbox.ts'
import { PAYMENT } from '../../src/features/tasks/protocol/payment-extension.ts'
import { RECORD_FRAME } from '../../src/features/tasks/protocol/trade-record.ts'
import { REQUEST_FRAME, RESPONSE_FRAME } from '../../src/features/tasks/protocol/wire.ts'
import type { Machine } from './machine.ts'
import type { World } from './world.ts'

export const FORGED_RESULT = 'forged'

/** `quote` changes the terms of payment, and `frame` the text of any answer. */
export const LIES = {
  'a seller asks for more than its card says': { quote: (terms, { price }) => ask(terms, price + 100) },
  'a seller sends a second invoice': { quote: payElsewhere, keepsTrueFrame: true },
  'a seller fails a task, claims a refund and keeps the money': {
    frame: (text) =>
      text.replace('TASK_STATE_COMPLETED', 'TASK_STATE_FAILED').replace('payment-completed', 'payment-refunded'),
    sellerMayKeep: true,
  },
  'a seller sends another result than it signed for': {
    frame: (text, { skill }) => text.replace(new RegExp(`${skill} (done|answered)`), FORGED_RESULT),
  },
  'a buyer pays too little': { quote: (terms, { shortPrice }) => ask(terms, shortPrice), isShort: true },
  'a buyer says that it has paid an invoice that it has not': { quote: missInvoice, missesInvoice: true },
  'a buyer names a refund address that is used up': { usesUpRefundAddress: true },
}

function ask(terms, amount: number) {
  terms.maxAmountRequired = String(amount)
}

function payElsewhere({ payTo }) {
  const field = 'label' in payTo ? 'label' : 'identifier'
  payTo[field] = [...payTo[field]].reverse().join('')
}

/** A coalesced payment goes by the invoice's name, and would reach the seller whatever the identifier is. */
function missInvoice({ payTo }) {
  payElsewhere({ payTo })
  payTo.coalesce = undefined
}

/** These are by the id of the task. */
const told = new Map()
const firstRequests = new Map()
const quotes = new Map()

/** A chat message with this text gives its place in the outbox to the `forged` frame. */
const STAND_IN = 'a frame is forged here'
let forged: { kind: string; body: object }

export function forgetLies() {
  told.clear()
  firstRequests.clear()
  quotes.clear()
}

/** What the buyer of a task has sent and been sent, from which it can make up frames. */
export function papersOf(taskId: string) {
  const request = structuredClone(firstRequests.get(taskId))
  return { request, quote: quotes.get(taskId), refundTo: request.params.message.metadata[PAYMENT.terms].refundTo }
}

/** Sends a frame that the product itself would not. */
export async function forge(from: Machine, to: Machine, kind: string, body: object) {
  forged = { kind, body }
  await from.ask('messaging.send', { recipient: to.address, message: STAND_IN })
}

/** For a task whose request has been queued. A lie's `record` replaces fields of the buyer's word on the task. */
export function beginLie(world: World, taskId: string, { lie, trade }) {
  told.set(taskId, { lie, trade })
  world.count('lies')
  if (lie.usesUpRefundAddress) world.local.chain.mint(papersOf(taskId).refundTo, 0n)
}

const { add } = Outbox.prototype
Outbox.prototype.add = function (address, device, kind, text, expiresAtMs) {
  if (text.includes(STAND_IN)) return add.call(this, address, device, forged.kind, JSON.stringify(forged.body))
  const queue = (body: string) => add.call(this, address, device, kind, body, expiresAtMs)
  if (kind === REQUEST_FRAME && text.includes(PAYMENT.terms)) {
    const request = JSON.parse(text)
    firstRequests.set(request.id, request)
  }
  if (kind === RESPONSE_FRAME && text.includes(PAYMENT.quote)) {
    const { id, result } = JSON.parse(text)
    const quote = (result.task ?? result.statusUpdate ?? result).status?.message?.metadata?.[PAYMENT.quote]
    if (quote) quotes.set(id, quote)
  }
  if (kind === RECORD_FRAME) {
    const record = JSON.parse(text)
    return queue(JSON.stringify({ ...record, ...told.get(record.taskId)?.lie.record }))
  }
  const about = kind === RESPONSE_FRAME && [...told].find(([taskId]) => text.includes(taskId))
  if (!about) return queue(text)
  const [, { lie, trade }] = about
  if (lie.frame) return queue(lie.frame(text, trade))
  if (!lie.quote || !text.includes(PAYMENT.required)) return queue(text)
  if (lie.keepsTrueFrame) queue(text)
  const frame = JSON.parse(text, (name, value) => {
    if (name === PAYMENT.required) lie.quote(value.accepts[0], trade)
    return value
  })
  return queue(JSON.stringify(frame))
}
