import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'
import { parsedBy } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Setting } from '../../../core/gate/settings.ts'
import { definePrices, type Prices } from '../../../core/payments/prices.ts'
import type { Spending } from '../../../core/payments/spending.ts'
import type { Token, TokenProgram, TokenRail } from '../../../networks/tokens.ts'
import { TokenPayees } from './payees.ts'
import { tokenListSchemaFor, tokenSchemaFor } from './settings.ts'
import { addTokenSkills } from './skills.ts'

/**
 * The tokens of LEZ's token program that the owner lists, each on a rail of its own. Until one is listed there is no
 * rail, table or skill. One that is taken off the list finishes what it has begun, and its rail is gone at the next start.
 */
export class Tokens {
  readonly #core: Core
  readonly #spending: Spending
  readonly #program: TokenProgram
  readonly #payees: TokenPayees
  readonly #list: Setting<Token[]>
  readonly #rails = new Map<string, TokenRail>()
  readonly #prices = new Map<string, Prices>()

  constructor(
    core: Core,
    { spending, channel, program }: { spending: Spending; channel: Channel; program: TokenProgram },
  ) {
    this.#core = core
    this.#spending = spending
    this.#program = program
    this.#payees = new TokenPayees(core, channel, { spending, program, listed: () => this.listed() })
    this.#list = core.settings.define({
      key: 'lez_tokens',
      description:
        "The tokens of LEZ's token program that the agent holds: `ACORN=Public/<definition>:2`, with the decimals last.",
      schema: tokenListSchemaFor(program).transform(
        parsedBy((tokens: Token[]) => tokens.map((token) => this.#checked(token))),
      ),
      initial: [],
    })
    this.#list.changed.on(() => this.#follow())
    this.#follow()
    program.guardCalls(() => this.listed())
  }

  listed(): TokenRail[] {
    return this.#list.get().flatMap(({ symbol }) => this.#rails.get(symbol) ?? [])
  }

  /** Starts each over if the chain was reset. A token that the new chain lacks says so when it is used. */
  async rescan(): Promise<void> {
    await Promise.allSettled([...this.#rails.keys()].map((symbol) => this.#spending.wallets.of(symbol).queue.rescan()))
  }

  /** The history, the limits and open tasks know a token by its symbol, so once it has been held, the two stay together. */
  #checked(token: Token): Token {
    const { symbol, definition, decimals } = token
    const isOfAnotherRail = !this.#rails.has(symbol) && this.#spending.wallets.asset(symbol)
    if (isOfAnotherRail) throw new AgentError('conflict', `The agent has another asset named ${symbol}.`)
    const running = [...this.#rails.values()].map((rail) => rail.token)
    const held = this.#held().get() ?? []
    const clash =
      held.find(
        (other) =>
          (other.symbol === symbol || other.definition === definition) &&
          (other.symbol !== symbol || other.definition !== definition || other.decimals !== decimals),
      ) ?? running.find((other) => other.definition === definition && other.symbol !== symbol)
    if (!clash) return token
    const listing = `${clash.symbol}=${this.#program.showAccount(clash.definition)}:${clash.decimals}`
    const advice = held.includes(clash) ? 'and its history counts on that' : 'until its next start without it'
    throw new AgentError('conflict', `The agent knows that symbol or token as ${listing}, ${advice}.`)
  }

  #held() {
    return this.#core.store.cell('tokens.held', z.array(tokenSchemaFor(this.#program)))
  }

  #follow(): void {
    for (const token of this.#list.get()) {
      const rail = this.#rails.get(token.symbol) ?? this.#add(token)
      if (rail.token.definition === token.definition && rail.token.decimals === token.decimals) continue
      rail.relist(token)
      this.#spending.wallets.of(token.symbol).queue.watchClosely()
    }
    for (const [symbol, prices] of this.#prices) {
      if (this.listed().some(({ asset }) => asset === symbol)) this.#spending.prices.set(symbol, prices)
      else this.#spending.prices.delete(symbol)
    }
    this.#spending.pricesChanged.emit()
  }

  #add(token: Token): TokenRail {
    const rail = this.#program.railFor(token)
    if (this.#rails.size === 0) {
      addTokenSkills(this.#core, {
        spending: this.#spending,
        program: this.#program,
        payees: this.#payees,
        listed: () => this.listed(),
      })
    }
    this.#rails.set(token.symbol, rail)
    this.#spending.addRail(rail)
    const prices = definePrices(this.#core.settings, () => rail.token)
    prices.changed.on(() => this.#spending.pricesChanged.emit())
    this.#prices.set(token.symbol, prices)
    rail.events.on(({ type }) => {
      if (type !== 'income' && type !== 'reset') return
      const others = (this.#held().get() ?? []).filter(({ symbol }) => symbol !== rail.asset)
      this.#held().set(type === 'income' ? [...others, rail.token] : others)
    })
    return rail
  }
}
