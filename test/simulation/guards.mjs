/** Each is cut out of the source as it is bundled, to show that the simulation notices. `breaks` names an invariant. */
export const GUARDS = {
  'intent-write': {
    file: 'src/networks/logos/wallet/rail/sender.ts',
    remove: 'books.step.set(step)\n    await store.durable()',
    breaks: 'conservation',
  },
  'duplicate-payment-check': {
    file: 'src/core/payments/skill-spends.ts',
    remove: 'if (idempotencyKey === undefined)',
    breaks: 'once',
  },
  'duplicate-message-check': {
    file: 'src/core/channel/receiver.ts',
    remove: ' || number <= this.#link.received',
    breaks: 'messages',
  },
  reservation: {
    file: 'src/core/payments/journal.ts',
    remove: "if (order.allowedBy !== 'exempt') this.#inFlight.counted.add(cost)",
    breaks: 'limits',
  },
  'approval-binding': {
    file: 'src/core/gate/approval-terms.ts',
    remove: 'canonicalize({ agent, approval_id, kind, terms, expires_at })',
    insert: 'canonicalize({ agent, approval_id, kind, expires_at })',
    breaks: 'limits',
  },
  'commit-before-sending': {
    file: 'src/core/channel/rate-budget.ts',
    remove: 'store\n      .durable()',
    insert: 'Promise.resolve()',
    breaks: 'keys',
  },
  'late-refund': {
    file: 'src/features/tasks/selling/sale-transition.ts',
    remove: "return step(task, { type: 'refund', income })",
    insert: "return step(task, { type: 'keep-payment' })",
    breaks: 'tasks',
  },
  'file-row': {
    file: 'src/features/vault/kept-files.ts',
    remove: 'catalogue.add(record)',
    breaks: 'files',
  },
}
