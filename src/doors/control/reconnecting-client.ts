import { Lazy } from '../../base/async/lazy.ts'
import type { Json } from '../../base/values/json.ts'
import { failureOf, type Reply } from '../../base/values/reply.ts'
import { ControlClient, type Door, type RemoteCallOptions } from './client.ts'

/** A control client for a door that runs for long. It connects on demand, so the door outlives the agent's restarts. */
export class ReconnectingClient {
  readonly #door: Door
  readonly #client: Lazy<ControlClient>

  constructor(home: string, door: Door, onConnect?: (client: ControlClient) => void) {
    this.#door = door
    this.#client = new Lazy(async () => {
      const client = await ControlClient.connect(home)
      void client.closed.then(() => this.#client.forget())
      onConnect?.(client)
      return client
    })
  }

  /** Never rejects. */
  call(skill: string, params: Json = {}, options: Omit<RemoteCallOptions, 'door'> = {}): Promise<Reply> {
    return this.#client.get().then((client) => client.call(skill, params, { ...options, door: this.#door }), failureOf)
  }

  close(): void {
    this.#client.started?.then((client) => client.close()).catch(() => {})
  }
}
