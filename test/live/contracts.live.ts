import { describe } from 'vitest'
import { systemClock as clock } from '../../src/base/async/clock.ts'
import { silentLog as log } from '../../src/base/values/log.ts'
import { RestMessaging } from '../../src/networks/logos/messaging/rest.ts'
import { RestStorage } from '../../src/networks/logos/storage/rest-storage.ts'
import { httpTransport, Sequencer } from '../../src/networks/logos/wallet/sequencer.ts'
import { sequencerContract } from '../contracts/wallet.ts'
import { messagingContract } from '../networks/logos/messaging/contract.ts'
import { storageContract } from '../support/storage-contract.ts'
import { ENDPOINTS } from './endpoints.ts'

const { messagingUrl = '', storageUrl = '', sequencerUrl = '' } = ENDPOINTS

describe.skipIf(!messagingUrl)('LIVE_MESSAGING_URL', () => {
  messagingContract('REST', async () => [0, 1].map(() => new RestMessaging({ url: messagingUrl, clock, log })))
})

describe.skipIf(!storageUrl)('LIVE_STORAGE_URL', () => {
  storageContract('REST', () => new RestStorage(storageUrl, clock))
})

describe.skipIf(!sequencerUrl)('LIVE_SEQUENCER_URL', () => {
  sequencerContract('RPC', () => new Sequencer(httpTransport(sequencerUrl)))
})
