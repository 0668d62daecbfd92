import { describe } from 'vitest'
import { RestMessaging } from '../../src/logos/messaging/rest.ts'
import { RestStorage } from '../../src/logos/storage/rest-storage.ts'
import { httpTransport, Sequencer } from '../../src/logos/wallet/sequencer.ts'
import { systemClock as clock } from '../../src/values/clock.ts'
import { silentLog as log } from '../../src/values/log.ts'
import { sequencerContract } from '../contracts/wallet.ts'
import { messagingContract } from '../logos/messaging/contract.ts'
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
