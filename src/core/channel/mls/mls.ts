import { randomBytes } from 'node:crypto'
import type { CiphersuiteImpl, ClientConfig, ClientState, Credential, KeyPackage, MLSMessage, Proposal } from 'ts-mls'
import { defaultClientConfig } from 'ts-mls/clientConfig.js'
import { createGroup, decodeGroupState, encodeGroupState, joinGroup } from 'ts-mls/clientState.js'
import { createCommit } from 'ts-mls/createCommit.js'
import { createApplicationMessage } from 'ts-mls/createMessage.js'
import { generateKeyPackageWithKey } from 'ts-mls/keyPackage.js'
import { mlsExporter } from 'ts-mls/keySchedule.js'
import { defaultLifetime } from 'ts-mls/lifetime.js'
import { decodeMlsMessage, encodeMlsMessage } from 'ts-mls/message.js'
import { unprotectPrivateMessage } from 'ts-mls/messageProtection.js'
import { processPrivateMessage } from 'ts-mls/processMessages.js'
import { emptyPskIndex } from 'ts-mls/pskIndex.js'
import type { Identity } from '../../../base/identity/identity.ts'
import { type Address, addressOf, signingKeyOf } from '../../../base/values/address.ts'
import type { Device } from '../channel.ts'
import { EMPTY } from './primitives.ts'
import { cipherSuite, SUITE_NAME } from './suite.ts'

/** Never changed in place: each operation returns the next one. */
export type MlsState = ClientState

/** A key package, and the secrets that open a welcome made for it. */
export type JoinKeys = { keyPackage: Uint8Array; initKey: Uint8Array; leafKey: Uint8Array }

export const DEVICE_BYTES = 8

/** A credential is the address's key and then the device's id. The leaf must sign with that key. */
const CONFIG: ClientConfig = {
  ...defaultClientConfig,
  keyRetentionConfig: { retainKeysForGenerations: 0, retainKeysForEpochs: 1, maximumForwardRatchetSteps: 1000 },
  authService: {
    validateCredential: async (credential, signatureKey) =>
      credential.credentialType === 'basic' &&
      credential.identity.length === 32 + DEVICE_BYTES &&
      Buffer.compare(credential.identity.subarray(0, 32), signatureKey) === 0,
  },
}

/** The few MLS (RFC 9420) operations that pairs and groups need, on bytes. Each throws on input that is not valid. */
export class Mls {
  readonly #suite: CiphersuiteImpl
  readonly #publicKey: Uint8Array
  readonly #credential: Credential

  constructor(identity: Identity, device: string) {
    this.#suite = cipherSuite(identity.signingKey)
    this.#publicKey = signingKeyOf(identity.address)
    const name = Buffer.concat([this.#publicKey, Buffer.from(device, 'hex')])
    this.#credential = { credentialType: 'basic', identity: name }
  }

  async newJoinKeys(): Promise<JoinKeys> {
    const { publicPackage, privatePackage } = await this.#keyPackage()
    return {
      keyPackage: encodeMlsMessage({ version: 'mls10', wireformat: 'mls_key_package', keyPackage: publicPackage }),
      initKey: privatePackage.initPrivateKey,
      leafKey: privatePackage.hpkePrivateKey,
    }
  }

  /** A group of one. */
  async newGroup(): Promise<MlsState> {
    const { publicPackage, privatePackage } = await this.#keyPackage()
    return createGroup(randomBytes(16), publicPackage, privatePackage, [], this.#suite, CONFIG)
  }

  async commit(
    state: MlsState,
    { add = [], remove = [] }: { add?: Uint8Array[]; remove?: Address[] },
  ): Promise<{ state: MlsState; commit: Uint8Array; welcome: Uint8Array }> {
    const extraProposals = [
      ...leavesOf(state).flatMap((member, removed): Proposal[] =>
        member && remove.includes(member.address) ? [{ proposalType: 'remove', remove: { removed } }] : [],
      ),
      ...add.map((bytes): Proposal => ({ proposalType: 'add', add: { keyPackage: keyPackageOf(bytes) } })),
    ]
    const options = { extraProposals, ratchetTreeExtension: true }
    const { newState, commit, welcome } = await createCommit({ state, cipherSuite: this.#suite }, options)
    return {
      state: withoutPast(newState),
      commit: encodeMlsMessage(commit),
      welcome: welcome ? encodeMlsMessage({ version: 'mls10', wireformat: 'mls_welcome', welcome }) : EMPTY,
    }
  }

  async join(welcome: Uint8Array, { keyPackage, initKey, leafKey }: JoinKeys): Promise<MlsState> {
    const secrets = { initPrivateKey: initKey, hpkePrivateKey: leafKey, signaturePrivateKey: EMPTY }
    const message = decode(welcome, 'mls_welcome').welcome
    const own = keyPackageOf(keyPackage)
    return joinGroup(message, own, secrets, emptyPskIndex, this.#suite, undefined, undefined, CONFIG)
  }

  /** Applies another member's commit. */
  async follow(state: MlsState, commit: Uint8Array): Promise<MlsState> {
    const { privateMessage } = decode(commit, 'mls_private_message')
    if (privateMessage.contentType !== 'commit') throw new Error('Expected a commit')
    return withoutPast((await processPrivateMessage(state, privateMessage, emptyPskIndex, this.#suite)).newState)
  }

  async seal(state: MlsState, plaintext: Uint8Array): Promise<{ state: MlsState; sealed: Uint8Array }> {
    const { newState, privateMessage } = await createApplicationMessage(state, plaintext, this.#suite)
    const sealed = encodeMlsMessage({ version: 'mls10', wireformat: 'mls_private_message', privateMessage })
    return { state: newState, sealed }
  }

  /** `sender` is a leaf's index. The library's higher-level call does not tell it. */
  async open(state: MlsState, sealed: Uint8Array): Promise<{ state: MlsState; sender: number; text: string }> {
    const { tree, content: opened } = await unprotectPrivateMessage(
      state.keySchedule.senderDataSecret,
      decode(sealed, 'mls_private_message').privateMessage,
      state.secretTree,
      state.ratchetTree,
      state.groupContext,
      CONFIG.keyRetentionConfig,
      this.#suite,
    )
    const { content } = opened
    if (content.contentType !== 'application' || content.sender.senderType !== 'member') {
      throw new Error('Expected an application message')
    }
    const text = Buffer.from(content.applicationData).toString()
    return { state: { ...state, secretTree: tree }, sender: content.sender.leafIndex, text }
  }

  async export(state: MlsState, label: string, length: number): Promise<Buffer> {
    return Buffer.from(await mlsExporter(state.keySchedule.exporterSecret, label, EMPTY, length, this.#suite))
  }

  #keyPackage(): ReturnType<typeof generateKeyPackageWithKey> {
    return generateKeyPackageWithKey(
      this.#credential,
      { versions: ['mls10'], ciphersuites: [SUITE_NAME], extensions: [], proposals: [], credentials: ['basic'] },
      defaultLifetime,
      [],
      { publicKey: this.#publicKey, signKey: EMPTY },
      this.#suite,
    )
  }
}

export const encodeState: (state: MlsState) => Uint8Array = encodeGroupState

export function decodeState(bytes: Uint8Array): MlsState {
  const [state] = decodeGroupState(Uint8Array.from(bytes), 0) ?? []
  if (!state) throw new Error('A stored MLS state cannot be read')
  return { ...state, clientConfig: CONFIG }
}

/** The members, by leaf index. */
export function leavesOf(state: MlsState): (Device | undefined)[] {
  return state.ratchetTree
    .filter((_, index) => index % 2 === 0)
    .map((node) => (node?.nodeType === 'leaf' ? deviceOf(node.leaf.credential) : undefined))
}

/** Whose key package this claims to be. Adding it to a group checks the claim. */
export function holderOf(keyPackage: Uint8Array): Device {
  return deviceOf(keyPackageOf(keyPackage).leafNode.credential)
}

function deviceOf(credential: Credential): Device {
  if (credential.credentialType !== 'basic') throw new Error('Expected a basic credential')
  const name = Buffer.from(credential.identity)
  return { address: addressOf(name.subarray(0, 32)), device: name.toString('hex', 32) }
}

function keyPackageOf(bytes: Uint8Array): KeyPackage {
  return decode(bytes, 'mls_key_package').keyPackage
}

function decode<Format extends MLSMessage['wireformat']>(bytes: Uint8Array, format: Format) {
  const [message] = decodeMlsMessage(Uint8Array.from(bytes), 0) ?? []
  if (message?.wireformat !== format) throw new Error(`Expected ${format}`)
  return message as Extract<MLSMessage, { wireformat: Format }>
}

/** The library would keep the keys of past epochs. */
function withoutPast(state: MlsState): MlsState {
  return { ...state, historicalReceiverData: new Map() }
}
