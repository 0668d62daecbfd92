import { randomBytes } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { SECOND_MS } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import { newPhrase, parsePhrase } from '../../../base/identity/identity.ts'
import { messageOf } from '../../../base/values/errors.ts'
import {
  amountHex,
  fromHex,
  fromLittleEndian,
  type Id,
  type Invoice,
  isHex,
  isViewingKey,
  noteId,
  toBase58,
  toHex,
  VIEWING_KEY_BYTES,
  ZERO_ID,
} from '../../logos/wallet/ids.ts'
import { segmentCount } from '../../logos/wallet/releases/0.5.ts'
import { RELEASES } from '../../logos/wallet/releases/releases.ts'
import type { EmbeddedModule } from '../bus.ts'
import { Keyring, viewingKeyOf } from './keyring.ts'
import type { Account, Ledger } from './ledger.ts'
import { TRANSFER_PROGRAM } from './programs.ts'
import { MAX_REPLY_BYTES, shardsOf } from './rpc.ts'
import { type End, type Rules, reserveFor, type Transaction } from './rules.ts'

/** What the module needs of its chain. */
export interface Node {
  rules: Rules
  ledger(): Ledger
  isReachable(): boolean
  hasFullSizeFiles: boolean
  prove(signal: AbortSignal): Promise<void>
  /** How long a transaction waits for its block. */
  blockMs(): number
  /** Returns the hash, or nothing if the reply was lost. */
  submit(transaction: Transaction): Id | undefined
  /** Makes an empty block, as a real chain keeps doing while nobody looks. */
  tick(): void
}

const CODES = {
  noWallet: 1,
  storage: 5,
  network: 6,
  notHeld: 8,
  funds: 9,
  sync: 13,
  viewingKey: 16,
  code: 17,
  fee: 18,
  other: 99,
}

function fail(code: keyof typeof CODES): never {
  throw new Error(`wallet FFI error ${CODES[code]}`)
}

function hexOf(text: unknown, bytes: number): string {
  const digits = typeof text === 'string' ? text.replace(/^0x/, '') : text
  if (!isHex(digits, bytes)) throw new Error(`expected ${bytes * 2} hex characters`)
  return digits.toLowerCase()
}

function bytesOf(value: unknown): string {
  if (!(value instanceof Uint8Array)) throw new Error('expected bytes')
  return toHex(value)
}

/** The note that a payment to `invoice` creates. With a wrong viewing key, no wallet ever finds it. */
export function newNote(invoice: Invoice): End {
  const npk = invoice.vpk === viewingKeyOf(invoice.npk) ? invoice.npk : ZERO_ID
  return { note: { id: noteId(invoice), npk, balance: 0n, nonce: 0n, owner: TRANSFER_PROGRAM } }
}

/** `lez_core` with its methods, encodings and habits: one lock, no sync of its own, and failures that look like values. */
export function lezCore(node: Node): EmbeddedModule {
  const { release } = node.rules
  const { identifierBytes } = RELEASES[release]
  const closing = new AbortController()
  const lock = new Lock()
  let keyring: Keyring | undefined
  let sequencerUrl = ''
  let pollMs = 0
  let blocksARequest = 0

  const wallet = (): Keyring => keyring ?? fail('noWallet')

  function locked<Value>(work: () => Value | Promise<Value>, onFailure: (error: unknown) => Value): Promise<Value> {
    return lock
      .run(() => {
        closing.signal.throwIfAborted()
        return work()
      })
      .catch(onFailure)
  }

  const text = (work: () => string | undefined): Promise<string> =>
    locked(
      () => work() ?? '',
      () => '',
    )
  const integer = (work: () => number): Promise<number> => locked(work, () => 0)
  const status = (work: () => void): Promise<number> =>
    locked(
      () => {
        work()
        return 0
      },
      (error) => Number(/FFI error (\d+)/.exec(messageOf(error))?.[1] ?? CODES.other),
    )

  function send(method: string, build: () => Transaction): Promise<string> {
    return locked(
      async () => {
        const transaction = build()
        const { payer } = transaction
        if (payer && node.ledger().account(payer).balance < reserveFor(transaction, node.rules)) fail('fee')
        if (transaction.kind === 'transfer' && method !== 'transfer_public') await node.prove(closing.signal)
        if (!node.isReachable()) fail('network')
        const hash = node.submit(transaction) ?? fail('network')
        // A deployment on 0.5 answers with its header's id in place of a hash.
        const header = transaction.kind === 'deploy' ? transaction.header : undefined
        return JSON.stringify({ success: true, tx_hash: header ? toBase58(header) : hash, error: '' })
      },
      (error) => JSON.stringify({ success: false, tx_hash: '', error: `${method}: ${messageOf(error)}` }),
    )
  }

  function attach(configPath: string, load: () => Keyring): void {
    if (keyring) fail('other')
    const config = JSON.parse(readFileSync(configPath, 'utf8'))
    sequencerUrl = new URL((release === '0.4' ? config.sequencers[0] : config.sequencer).sequencer_addr).href
    pollMs = (config.seq_tx_poll_max_blocks - 1) * Number.parseInt(config.seq_poll_timeout, 10) * SECOND_MS
    blocksARequest = config.seq_block_poll_max_amount ?? 100
    if (release === '0.4' && !node.isReachable()) fail('other')
    hold(load())
    node.tick()
  }

  function hold(opened: Keyring): void {
    keyring = opened
    keyring.isFullSize = node.hasFullSizeFiles
  }

  /** The wallet asks for as many blocks at a time as it was configured to, and gives up if they do not fit. */
  function canFetch(after: number, upTo: number): boolean {
    const ledger = node.ledger()
    for (let first = after + 1; first <= upTo; first += blocksARequest) {
      const bytes = ledger.encodedBytes(first, Math.min(upTo, first + blocksARequest - 1))
      if (!node.isReachable() || bytes > MAX_REPLY_BYTES) return false
    }
    return true
  }

  const open = (config: string, storage: string): Promise<number> =>
    status(() => attach(config, () => Keyring.load(storage)))

  const create = (config: string, storage: string): Promise<string> =>
    text(() => {
      const mnemonic = newPhrase()
      attach(config, () => Keyring.create(storage, mnemonic, identifierBytes))
      return mnemonic
    })

  function signedBy(...ids: Id[]): Record<Id, bigint> {
    const held = wallet().publicIds()
    if (!ids.every((id) => held.includes(id))) fail('notHeld')
    return Object.fromEntries(ids.map((id) => [id, node.ledger().account(id).nonce]))
  }

  const publicEnd = (id: string): End => ({ account: hexOf(id, 32) })
  const ownNote = (id: string): End => ({
    note: { ...(wallet().note(hexOf(id, 32)) ?? fail('notHeld')), owner: TRANSFER_PROGRAM },
  })

  function foreignNote(keysJson: string): End {
    const { nullifier_public_key: npk, viewing_public_key: vpk, identifier: given } = JSON.parse(keysJson)
    if (!isHex(vpk, VIEWING_KEY_BYTES)) fail('viewingKey')
    if (!isViewingKey(vpk)) fail('other')
    const identifier = isHex(given, identifierBytes) ? given : toHex(randomBytes(identifierBytes))
    return newNote({ npk: hexOf(npk, 32), vpk: vpk.toLowerCase(), identifier })
  }

  const transfer = (method: string, source: (id: string) => End, target: (to: string) => End) => ({
    [method]: (fromId: string, to: string, amountText: string) =>
      send(method, () => {
        const from = source(fromId)
        const amount = fromLittleEndian(fromHex(hexOf(amountText, 16)))
        const signers = 'account' in from ? [from.account] : []
        const { balance } = 'account' in from ? node.ledger().account(from.account) : from.note
        if (balance < amount) fail('funds')
        const payer = method === 'transfer_public' && release === '0.5' ? signers[0] : undefined
        const salt = toHex(randomBytes(16))
        return { kind: 'transfer', from, to: target(to), amount, nonces: signedBy(...signers), payer, salt }
      }),
  })

  const call = (ids: string[], mustSign: boolean[], instruction: unknown, program: string, payerId?: string) =>
    send('send_generic_public_transaction', () => {
      const accounts = ids.map((id) => hexOf(id, 32))
      if (mustSign.length !== accounts.length) throw new Error('one signing flag for each account')
      const signers = accounts.filter((_, index) => mustSign[index])
      const payer = payerId === undefined ? undefined : payerId ? hexOf(payerId, 32) : (signers[0] ?? fail('fee'))
      const nonces = signedBy(...signers, ...(payer ? [payer] : []))
      return {
        kind: 'call',
        program: hexOf(program, 32),
        accounts,
        signers,
        instruction: bytesOf(instruction),
        nonces,
        payer,
      }
    })

  const deploy = (
    binary: unknown,
    place: (binary: Buffer) => Pick<Transaction, 'nonces' | 'payer'> & { header?: Id },
  ) =>
    send('send_program_deployment_transaction', () => {
      const hex = bytesOf(binary)
      if (hex === '' || hex.startsWith('7f454c46')) fail('code')
      return { kind: 'deploy', binary: hex, ...place(fromHex(hex)) }
    })

  function describe(account: Account): string {
    const { balance, nonce, owner, data } = account
    const fields =
      release === '0.4'
        ? { program_owner: owner, balance: amountHex(balance), data: data[owner] ?? '' }
        : { shards: shardsOf(account).map(([program, shard]) => ({ program, data: shard })) }
    return JSON.stringify({ nonce: amountHex(nonce), ...fields })
  }

  const common = {
    version: () => '0.3.0',
    save: () => status(() => wallet().save()),
    restore_storage: (mnemonic: string, _password: string, depth: number) =>
      status(() => {
        hold(Keyring.create(wallet().path, parsePhrase(mnemonic), identifierBytes))
        if (!canFetch(0, node.ledger().height())) fail('storage')
        wallet().restore(node.ledger(), depth, identifierBytes)
      }),
    get_sequencer_addr: () => text(() => keyring && sequencerUrl),
    create_account_public: () => text(() => wallet().addPublic()),
    create_account_private: () => text(() => wallet().addPrivate(identifierBytes)),
    list_accounts: () =>
      locked(
        () => [
          ...wallet()
            .publicIds()
            .map((id) => ({ account_id: id, is_public: true })),
          ...wallet()
            .noteIds()
            .map((id) => ({ account_id: id, is_public: false })),
        ],
        () => [],
      ),
    get_balance: (id: string, isPublic: boolean) =>
      text(() =>
        (isPublic ? keyring && node.ledger().account(hexOf(id, 32)) : wallet().note(hexOf(id, 32)))?.balance.toString(),
      ),
    get_account_public: (id: string) => text(() => keyring && describe(node.ledger().account(hexOf(id, 32)))),
    get_account_private: (id: string) =>
      text(() => describe({ ...(wallet().note(hexOf(id, 32)) ?? fail('notHeld')), data: {} })),
    get_private_account_keys: (id: string) =>
      text(() => {
        const keys = wallet().keysOf(hexOf(id, 32))
        return keys && JSON.stringify({ nullifier_public_key: keys.npk, viewing_public_key: keys.vpk })
      }),
    get_current_block_height: () => integer(() => (keyring ? node.ledger().height() : 0)),
    get_last_synced_block: () => integer(() => wallet().synced),
    sync_to_block: (height: number) =>
      status(() => {
        if (height > Math.max(wallet().synced, node.ledger().height()) || !canFetch(wallet().synced, height))
          fail('sync')
        wallet().syncTo(node.ledger(), height)
      }),
    ...transfer('transfer_public', publicEnd, publicEnd),
    ...transfer('transfer_shielded', publicEnd, foreignNote),
    ...transfer('transfer_shielded_owned', publicEnd, ownNote),
    ...transfer('transfer_private', ownNote, foreignNote),
    ...transfer('transfer_private_owned', ownNote, ownNote),
    ...transfer('transfer_deshielded', ownNote, publicEnd),
  }

  const older = {
    create_new: (config: string, storage: string, _statistics: string, _password: string) => create(config, storage),
    open: (config: string, storage: string, _statistics: string) => open(config, storage),
    register_public_account: (id: string) =>
      send('register_public_account', () => ({
        kind: 'register',
        account: hexOf(id, 32),
        nonces: signedBy(hexOf(id, 32)),
      })),
    send_generic_public_transaction: (ids: string[], mustSign: boolean[], words: unknown, program: string) =>
      call(ids, mustSign, words, program),
    send_program_deployment_transaction: (binary: unknown) => deploy(binary, () => ({ nonces: {} })),
  }

  const newer = {
    create_new: (config: string, storage: string, _password: string) => create(config, storage),
    open,
    send_generic_public_transaction: (
      ids: string[],
      mustSign: boolean[],
      bytes: unknown,
      program: string,
      payer: string,
      _shards: string[],
    ) => call(ids, mustSign, bytes, program, payer),
    send_program_deployment_transaction: (
      header: string,
      segments: string[],
      binary: unknown,
      _immutable: boolean,
      payer: string,
    ) =>
      deploy(binary, (bytes) => {
        // The wallet waits for each segment's block, and gives up when its poller does.
        if (segments.length !== segmentCount(bytes) || node.blockMs() > pollMs) fail('network')
        return { header, payer, nonces: signedBy(header, ...segments, payer) }
      }),
  }

  return {
    methods: { ...common, ...(release === '0.4' ? older : newer) },
    events: new Emitter(),
    close: () => closing.abort(),
  }
}
