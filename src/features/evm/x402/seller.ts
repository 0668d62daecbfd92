import { encodePaymentRequiredHeader, encodePaymentResponseHeader } from '@x402/core/http'
import { type Hex, recoverTypedDataAddress } from 'viem'
import * as z from 'zod'
import { SECOND_MS } from '../../../base/async/clock.ts'
import { ETH, formatAmount, USDC } from '../../../base/values/amount.ts'
import { digestOfJson } from '../../../base/values/canonical.ts'
import { AgentError, hasCode, messageOf } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import { jsonSchema } from '../../../base/values/schemas.ts'
import { isPerson } from '../../../core/gate/authority.ts'
import type { Order } from '../../../core/payments/order.ts'
import { CHALLENGE_HEADER, webAnswerSchema } from '../../../core/payments/web-payer.ts'
import { type EvmAction, referenceOfAuthorization } from '../../../networks/evm/action.ts'
import { cashing, type Domain, domainOf, typedAuthorization } from '../../../networks/evm/authorization.ts'
import { shown } from '../../../networks/evm/values.ts'
import type { EvmPorts } from '../ports.ts'
import { type Sale, Sales } from './sales.ts'
import { MAX_TIMEOUT_SECONDS, networkOf, readPayment, type SignedPayment, X402_VERSION } from './wire.ts'

/** Settlements go to the chain one after another, so more than these would outlast their signatures. */
const MAX_OPEN_SALES = 16
const MAX_OPEN_SALES_A_PAYER = 8
const LEAST_TIME_TO_SETTLE_MS = 10 * SECOND_MS

const requestSchema = z.strictObject({
  skill: z.string().trim().toLowerCase().max(200).describe('The skill that the buyer asks for.'),
  params: jsonSchema.default({}).describe('Its parameters.'),
  url: z.string().max(8192).describe('Where the request came in.'),
  payment: z.string().max(16_384).optional().describe('Its PAYMENT-SIGNATURE header.'),
  repeat_key: z.string().max(200).optional().describe('Its Idempotency-Key header.'),
})
type Request = z.infer<typeof requestSchema>

type Answer = z.infer<ReturnType<typeof webAnswerSchema>>

const refusal = (status: number, error: string): Answer => ({ status, headers: {}, body: { error } })

/** Answers the gateway's paid requests. The agent is its own facilitator: it checks each payment, and settles it. */
export class X402Seller {
  readonly #ports: EvmPorts
  readonly #sales: Sales
  #domain: Domain | undefined

  constructor(ports: EvmPorts) {
    this.#ports = ports
    this.#sales = new Sales(ports)
    ports.core.skills.add({
      name: 'evm.sell',
      description: 'Answers one HTTP request for a skill that is sold for USDC over x402. The gateway calls it.',
      effect: 'spend',
      repeatsSafely: true,
      input: requestSchema,
      output: webAnswerSchema,
      run: (request, { caller, signal }) => {
        if (!isPerson(caller))
          throw new AgentError('forbidden', 'Only the gateway brings requests that are paid by x402.')
        return this.#answer(request, signal)
      },
    })
  }

  async #answer(request: Request, signal: AbortSignal): Promise<Answer> {
    const { core, spending, rail, settings } = this.#ports
    const { skill, params, repeat_key } = request
    const payment = request.payment === undefined ? undefined : readPayment(request.payment)
    const { from, nonce } = payment?.authorization ?? {}
    const reference = from && nonce && referenceOfAuthorization(from, nonce)
    const key = `x402-sale:${reference}`
    const digest = repeat_key ? digestOfJson([skill, params, repeat_key]) : null
    const earlier = this.#sales.find(key)
    if (earlier) return this.#repeat(earlier, digest, signal)

    const price = core.config.offers.get().has(skill) ? settings.prices.get().get(skill) : undefined
    if (price === undefined || !core.skills.find(skill)) return refusal(404, 'That skill is not sold for USDC here.')
    await spending.ready(ETH.symbol)
    try {
      core.gate.check(this.#sales.callerFor(from ?? rail.address), skill, params)
    } catch (error) {
      return refusal(hasCode(error, 'forbidden') ? 403 : 400, messageOf(error))
    }
    const domain = await this.#domainNow()
    const ask = (error: string): Answer => this.#challenge(request, domain, price, error)
    if (request.payment === undefined) return ask(`It costs ${formatAmount(price, USDC)}.`)
    if (!payment || !reference) return ask('The payment is not one of x402 version 2, in the scheme exact by EIP-3009.')
    const flaw = await this.#flawIn(payment, domain, price)
    if (flaw) return ask(flaw)
    const order = await this.#settlement(key, skill, payment)

    // Nothing waits from here to the claim, so of several requests with one payment only one gets it.
    const raced = this.#sales.find(key)
    if (raced) return this.#repeat(raced, digest, signal)
    if (!order || rail.hasArrived(reference))
      return ask('The token would refuse it: it was used, or the funds are missing.')
    const payer = payment.authorization.from
    const open = this.#sales.openPayers()
    if (open.length >= MAX_OPEN_SALES || open.filter((one) => one === payer).length >= MAX_OPEN_SALES_A_PAYER) {
      return refusal(429, 'Too many payments wait for the chain. Nothing was charged. Try again shortly.')
    }
    this.#assertWithinLimits(order, open.length + 1)
    spending.submit(order)
    spending.invoicing.adopt(key, reference, USDC.symbol, { sender: shown(payer), purpose: `a sale of ${skill}` })
    this.#sales.claim({ key, payer, skill, params, price, digest })
    return this.#outcome(key, payer, signal)
  }

  /** Anyone can read a settled payment off the chain, so it alone does not entitle its bearer to the result. */
  async #repeat({ key, payer, digest }: Sale, given: string | null, signal: AbortSignal): Promise<Answer> {
    if (digest !== null && digest === given) return this.#outcome(key, payer, signal)
    return refusal(
      409,
      'That payment has been used. Only the same request with the same Idempotency-Key gets its result.',
    )
  }

  async #outcome(key: string, payer: Hex, signal: AbortSignal): Promise<Answer> {
    const { spending, rail } = this.#ports
    const { state, reply } = await this.#sales.outcome(key, signal)
    const settlement = spending.find(key)
    const receipt = encodePaymentResponseHeader({
      success: state !== 'unpaid',
      errorReason: state === 'unpaid' ? 'transaction_failed' : undefined,
      transaction: (settlement?.state === 'executed' && settlement.txHash) || '',
      network: networkOf(rail.chainId()),
      payer: shown(payer),
    })
    const answer = (status: number, body: Json): Answer => ({ status, headers: { 'payment-response': receipt }, body })
    if (state === 'unpaid') return answer(402, { error: 'The payment could not be settled, so the skill did not run.' })
    if (state === 'served' && reply?.ok) return answer(200, reply.result)
    const code = reply?.ok === false ? reply.code : 'interrupted'
    const cause = reply?.ok === false && code !== 'internal' ? reply.error : 'The skill did not finish.'
    return answer(500, { error: `${cause} The payment is being sent back.`, code })
  }

  #challenge({ url, skill }: Request, domain: Domain, price: bigint, error: string): Answer {
    const { core, rail } = this.#ports
    const offer = {
      scheme: 'exact',
      network: networkOf(domain.chainId),
      amount: String(price),
      asset: shown(domain.verifyingContract),
      payTo: shown(rail.address),
      maxTimeoutSeconds: MAX_TIMEOUT_SECONDS,
      extra: { name: domain.name, version: domain.version },
    }
    const resource = {
      url,
      description: core.skills.get(skill).description.slice(0, 500),
      mimeType: 'application/json',
    }
    const body = { x402Version: X402_VERSION, error, resource, accepts: [offer] }
    return { status: 402, headers: { [CHALLENGE_HEADER]: encodePaymentRequiredHeader(body) }, body }
  }

  async #domainNow(): Promise<Domain> {
    const { rail } = this.#ports
    const [{ address }, chainId] = [rail.token(USDC.symbol), rail.chainId()]
    if (this.#domain?.verifyingContract === address && this.#domain.chainId === chainId) return this.#domain
    this.#domain = await domainOf(rail.chain, chainId, address)
    return this.#domain
  }

  async #flawIn(
    { authorization, signature }: SignedPayment,
    domain: Domain,
    price: bigint,
  ): Promise<string | undefined> {
    const { core, rail } = this.#ports
    const { from, to, value, validBefore } = authorization
    if (to !== rail.address || from === to) return 'The payment is for someone else.'
    if (value !== price) return `It costs exactly ${formatAmount(price, USDC)}.`
    if (Number(validBefore) * SECOND_MS < core.clock.now() + LEAST_TIME_TO_SETTLE_MS)
      return 'The payment expires too soon.'
    const signer = await recoverTypedDataAddress({ ...typedAuthorization(domain, authorization), signature }).catch(
      () => '',
    )
    return signer.toLowerCase() === from ? undefined : "The signature is not the payer's."
  }

  /** The spend that cashes the payment, which costs only its fee. There is none if the token would refuse it. */
  async #settlement(
    key: string,
    skill: string,
    { authorization, signature }: SignedPayment,
  ): Promise<Order | undefined> {
    const { core, rail } = this.#ports
    const to = rail.token(USDC.symbol).address
    const action: EvmAction = {
      kind: 'call',
      to,
      data: cashing(authorization, signature),
      reference: rail.referenceFor(key),
    }
    const maxFee = await rail.quote(action, 0n).catch((error: unknown) => {
      if (!hasCode(error, 'payment_failed')) throw error
    })
    if (maxFee === undefined) return undefined
    return {
      key,
      action,
      amount: 0n,
      asset: ETH.symbol,
      maxFee,
      feeAsset: ETH.symbol,
      recipient: shown(to),
      purpose: `collecting the price of ${skill}`,
      caller: this.#sales.callerFor(authorization.from),
      allowedBy: 'limits',
      skill: 'evm.sell',
      expiresAtMs: Math.min(
        Number(authorization.validBefore) * SECOND_MS,
        core.clock.now() + MAX_TIMEOUT_SECONDS * SECOND_MS,
      ),
    }
  }

  /**
   * A buyer does not wait for the owner, and must not be able to flood the owner with requests. A refund is never held,
   * so the period must have room for the gas of one for each open sale.
   */
  #assertWithinLimits(order: Order, openSales: number): void {
    const { spending, rail } = this.#ports
    const { limits, policy, journal } = spending
    const reserved = journal.inFlight(ETH.symbol).all + BigInt(openSales) * rail.estimate().maxFee
    const hold = limits.reasonToHold(order.maxFee, reserved, ETH.symbol) ?? policy.reasonToHold(order)
    if (hold) throw new AgentError('limit_exceeded', `The fee for collecting a payment is not allowed: ${hold.reason}`)
  }
}
