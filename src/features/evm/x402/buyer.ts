import { encodePaymentSignatureHeader } from '@x402/core/http'
import type { PaymentRequirements } from '@x402/core/types'
import { abortable } from '../../../base/async/clock.ts'
import { ETH, formatAmount, unitIn } from '../../../base/values/amount.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { heldResult } from '../../../core/gate/approvals.ts'
import { hasEnded } from '../../../core/payments/entry.ts'
import { aroundSpend } from '../../../core/payments/skill-spends.ts'
import { PAYMENT_HEADER, type WebOrder, type WebPayer, type WebPayment } from '../../../core/payments/web-payer.ts'
import type { EvmAction } from '../../../networks/evm/action.ts'
import { domainOf } from '../../../networks/evm/authorization.ts'
import { shown, type Token } from '../../../networks/evm/values.ts'
import { type EvmPorts, parseSum } from '../ports.ts'
import { MAX_TIMEOUT_SECONDS, networkOf, offerSchema, readChallenge, X402_VERSION } from './wire.ts'

/** Pays for web requests. The journal's key gives the signature's nonce, so the token takes each payment once. */
export class X402Buyer implements WebPayer {
  readonly #ports: EvmPorts

  constructor(ports: EvmPorts) {
    this.#ports = ports
  }

  assertPrice(maxPrice: string): void {
    this.#ceiling(maxPrice)
  }

  async order(order: WebOrder): ReturnType<WebPayer['order']> {
    const { core, spending, rail } = this.#ports
    const { key, caller, skill, authorised, expiresAtMs } = order
    if (!spending.journal.find(key)) await spending.prepare(ETH.symbol)
    const { token, offer } = this.#choose(order)
    const { amount, payTo: to, maxTimeoutSeconds } = offer
    rail.assertPayable(to)
    await domainOf(rail.chain, rail.chainId(), token.address)
    const { origin, pathname } = new URL(order.url)
    const action: EvmAction = {
      kind: 'authorization',
      asset: token.symbol,
      token: token.address,
      to,
      reference: rail.referenceFor(key),
      seconds: Math.min(maxTimeoutSeconds, MAX_TIMEOUT_SECONDS),
      // A signature names no resource, so this keeps one key from paying for another URL.
      resource: rail.referenceFor(`resource/${order.url}`),
    }
    const recipient = shown(to)
    const { symbol: asset } = token
    const purpose = `a request to ${`${origin}${pathname}`.slice(0, 200)}`
    const allowedBy = authorised ? 'owner' : 'limits'
    const entry = spending.submit({
      key,
      action,
      amount,
      asset,
      maxFee: 0n,
      recipient,
      purpose,
      caller,
      allowedBy,
      skill,
      expiresAtMs,
    })
    const approval = entry.state === 'held' ? core.approvals.find(entry.approvalId)?.approval : undefined
    const terms = { amount: String(amount), asset, to: recipient, recipient, limit: String(approval?.terms.limit) }
    return approval && { ...heldResult(approval), ...terms }
  }

  async headers(order: WebOrder, signal: AbortSignal): Promise<Record<string, string>> {
    const { core, rail } = this.#ports
    const { signature, valid_before } = await this.#signed(order.key, signal)
    await core.store.durable()
    const { offer, accepted, resource } = this.#choose(order)
    const authorization = {
      from: shown(rail.address),
      to: shown(offer.payTo),
      value: String(offer.amount),
      validAfter: '0',
      validBefore: String(valid_before),
      nonce: rail.referenceFor(order.key),
    }
    const payment = { x402Version: X402_VERSION, resource, accepted, payload: { authorization, signature } }
    return {
      [PAYMENT_HEADER]: encodePaymentSignatureHeader(payment),
      // The signature becomes public on the chain. This does not, so a seller can trust it with a result that it kept.
      'idempotency-key': rail.referenceFor(`repeat/${order.key}`),
    }
  }

  around<Result>(key: string, run: () => Promise<Result>): Promise<Result> {
    return aroundSpend(this.#ports.spending.journal, key, run)
  }

  find(key: string): WebPayment | undefined {
    const entry = this.#ports.spending.journal.find(key)
    if (!entry) return undefined
    const { amount, asset, recipient: to } = entry.order
    const terms = { amount: String(amount), asset, to }
    if (entry.state === 'executed') return { state: 'executed', ...terms, tx_hash: entry.txHash }
    return { state: hasEnded(entry) ? 'failed' : 'sending', ...terms }
  }

  /** A caller that stops waiting takes back a payment that has not been signed. */
  async #signed(key: string, signal: AbortSignal) {
    const { core, spending, rail } = this.#ports
    const { promise, resolve } = Promise.withResolvers<void>()
    const look = (): void => {
      if (rail.authorizationFor(key) || hasEnded(spending.journal.get(key))) resolve()
    }
    const listeners = [
      rail.events.on((event) => 'key' in event && event.key === key && look()),
      spending.journal.changed.on(({ order }) => order.key === key && look()),
    ]
    try {
      look()
      await abortable(promise, signal, () => void (core.background.signal.aborted || spending.cancel(key)))
    } finally {
      for (const stopListening of listeners) stopListening()
    }
    const [entry, signed] = [spending.journal.get(key), rail.authorizationFor(key)]
    if ('failure' in entry) throw new AgentError(entry.failure.code, entry.failure.message)
    if (signed) return signed
    throw new AgentError(
      'interrupted',
      'The agent paid for this request before it was restored, and has lost the answer.',
    )
  }

  #ceiling(maxPrice: string): { token: Token; most: bigint } {
    const { rail } = this.#ports
    const { asset, amount } = parseSum(rail, unitIn(maxPrice) === undefined ? 0 : maxPrice)
    if (asset !== ETH) return { token: rail.token(asset.symbol), most: amount }
    throw new AgentError('invalid_argument', 'Give max_price in a listed token, such as "0.05 USDC".')
  }

  /** The cheapest offer that is for our chain and token, and needs no allowance. */
  #choose({ challenge, maxPrice }: WebOrder) {
    const { rail } = this.#ports
    const { token, most } = this.#ceiling(maxPrice)
    const { accepts, resource } = readChallenge(challenge)
    const network = networkOf(rail.chainId())
    const [cheapest] = accepts
      .flatMap((given) => {
        const offer = offerSchema.safeParse(given).data
        const fits = offer?.network === network && offer.asset === token.address
        return fits ? [{ offer, accepted: given as PaymentRequirements }] : []
      })
      .sort((a, b) => Number(a.offer.amount - b.offer.amount))
    if (!cheapest) {
      const ours = `${token.symbol} (${shown(token.address)}) on ${network}, in the scheme exact by EIP-3009`
      throw new AgentError('unsupported', `The server does not take ${ours}. Nothing was spent.`)
    }
    if (cheapest.offer.amount <= most) return { token, resource, ...cheapest }
    const [price, ceiling] = [formatAmount(cheapest.offer.amount, token), formatAmount(most, token)]
    throw new AgentError('limit_exceeded', `It costs ${price}, which is over the max_price of ${ceiling}.`)
  }
}
