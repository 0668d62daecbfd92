import { once } from 'node:events'
import { join } from 'node:path'
import type { Command } from 'commander'
import { examples, Invocation } from '../invocation.ts'

export function registerGateway(program: Command): void {
  program
    .command('gateway')
    .description('let any A2A client find and hire Logos agents, over HTTP on loopback, paid by this agent')
    .option('--port <number>', 'the port on 127.0.0.1; 0 picks a free one', '8790')
    .addHelpText(
      'after',
      examples(
        'agent gateway',
        'curl -H "Authorization: Bearer $(cat ~/.logos-agent/agent/gateway-token)" http://127.0.0.1:8790/agents',
      ),
    )
    .action(async (options: { port: string }, command: Command) => {
      const invocation = new Invocation(command)
      const { parseWith, wholeNumber } = await import('../../../base/values/schemas.ts')
      const { gatewayToken, serveGateway } = await import('../../gateway/gateway.ts')
      const { ReconnectingClient } = await import('../../control/reconnecting-client.ts')
      const port = parseWith(wholeNumber(0, 65_535), options.port, '--port')
      // Says at once if no agent is running. Later the client reconnects after the agent's restarts.
      await invocation.result('meta.status')
      const client = new ReconnectingClient(invocation.home, 'gateway')
      const tokenFile = join(invocation.home, 'gateway-token')
      const gateway = await serveGateway({ call: client.call.bind(client), token: await gatewayToken(tokenFile), port })
      const forPeople = `A2A gateway at ${gateway.url}\nClients send the token in ${tokenFile} as a bearer token.`
      invocation.output.result({ url: gateway.url, token_file: tokenFile }, forPeople)
      await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')])
      await gateway.close()
      client.close()
    })
}
