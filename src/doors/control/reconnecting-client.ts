import type { Json } from '../../base/values/json.ts'
import { failureOf, type Reply } from '../../base/values/reply.ts'
import { ControlClient, type Door, type RemoteCallOptions } from './client.ts'

/** A long-lived door's way to the agent. It connects on demand, so the door outlives the agent's restarts. */
export class ReconnectingClient {
  readonly #home: string
  readonly #door: Door
  readonly #onConnect: (client: ControlClient) => void
  #client: Promise<ControlClient> | undefined

  constructor(home: string, door: Door, onConnect: (client: ControlClient) => void = () => {}) {
    this.#home = home
    this.#door = door
    this.#onConnect = onConnect
  }

  /** Never rejects. */
  call(skill: string, params: Json = {}, options: Omit<RemoteCallOptions, 'door'> = {}): Promise<Reply> {
    return this.#connect().then((client) => client.call(skill, params, { ...options, door: this.#door }), failureOf)
  }

  close(): void {
    this.#client?.then((client) => client.close()).catch(() => {})
  }

  #connect(): Promise<ControlClient> {
    if (this.#client) return this.#client
    const forget = (): void => {
      this.#client = undefined
    }
    this.#client = ControlClient.connect(this.#home)
    this.#client.then((client) => {
      void client.closed.then(forget)
      this.#onConnect(client)
    }, forget)
    return this.#client
  }
}
