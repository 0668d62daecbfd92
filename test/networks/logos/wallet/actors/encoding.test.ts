// The expected values are the known answers in the tests of LEZ v0.4.0, each from the file that its test names.
import { describe, expect, test } from 'vitest'
import { contentOf, readActorTransaction } from '../../../../../src/networks/embedded/chain/actors/transactions.ts'
import { transactionsIn } from '../../../../../src/networks/logos/wallet/actors/block.ts'
import { accountOfKey, keysOf, signingKey } from '../../../../../src/networks/logos/wallet/actors/keys.ts'
import {
  bytesHex,
  messageFor,
  messageHex,
  sign,
  signedHash,
  signedSize,
  transferCall,
  wireOf,
} from '../../../../../src/networks/logos/wallet/actors/transaction.ts'
import { amountHex, fromHex, toBase58, toHex, ZERO_ID } from '../../../../../src/networks/logos/wallet/ids.ts'
import { listHex, publicKeyOf } from '../../../../../src/networks/logos/wallet/public/transaction.ts'
import { Random } from '../../../../simulation/random.ts'

const filled = (byte: number) => toHex(Buffer.alloc(32, byte))
const keyState = (byte: number) => `00${filled(byte)}`
const [alice, bob] = [1, 2].map((byte) => keysOf(Buffer.alloc(32, byte)))
const FEE = { payer: alice.id, gasLimit: 0n, tip: 0n, maxFee: 57_600n }

describe("upstream's known answers", () => {
  test('signature/signing_keys.rs: the key of each nonce', () => {
    expect([0n, 1n].map((nonce) => publicKeyOf(signingKey(Buffer.alloc(32, 7), nonce)))).toEqual([
      'c633dbb2522dd340094b469d8a4b2acb067731140e2e4880978269116aa05d8c',
      'c0ed4b72427094127108dc89df6134b26db2ff3646308e57e064de64d24db8aa',
    ])
  })

  test('account.rs and public_transaction/transaction.rs: the ids of accounts', () => {
    expect(toBase58(accountOfKey(keyState(7)))).toBe('N2k68narJVM21VGmt8V6nM5o9E38ASXxAwvLZzt7XjE')
    expect([alice.id, bob.id].sort()).toEqual([
      '7253a68fa09c5e7ae069df021d4066234d45a37056bfbbb323fa3f2a8bc5a12d',
      'b522fd17e4c59e67d7913924ac3da9da9f85fe4228194b70cffb6e7df6e8c4f3',
    ])
  })

  test('key_tree/keys_public.rs: the account of the root secret that a seed of 42s gives', () => {
    expect(keysOf(fromHex('76712fb7cc5d1a8b23a8b44da09fa8da8b01777c8d736d9915217c5835b785ef')).id).toBe(
      '6e7d6fc6b868798bd211686abc59595b0e94872345fa24c8a9181637f36542df',
    )
  })

  test('public_transaction/message.rs: a message, and what its signers sign', () => {
    const root = { account: filled(42), program: ZERO_ID }
    const nonces = [{ account: root.account, nonce: 1n }]
    const message = { actors: [{ ...root, signs: true }], root, data: '00', nonces, fee: undefined, evidence: [] }
    expect(messageHex(message)).toHaveLength(2 * 239)
    expect([[7], [1, 2, 3]].map((keys) => toHex(signedHash(message, keys.map(keyState))))).toEqual([
      'ae983ec82822a8363e7fc615b34760e312acba3b319b34b6d58e96b4192b6ed7',
      '53a14d2f1445b1e1eb042d95a39d58268edf89efc90600be5eb8fa5aa9da37fc',
    ])
  })
})

test('the embedded chain takes a signed transfer, and none with a changed byte', async () => {
  const signers = [{ ...alice, nonce: 0n }]
  const call = transferCall(alice.id, bob.id, 1000n, [{ key: bob.initialKey }])
  const { wire, hash } = await sign(call, signers, FEE)
  expect(signedSize(messageFor(call, signers, FEE))).toBe(wire.length / 2)
  expect(await readActorTransaction(fromHex(wire))).toMatchObject({ hash })
  const changed = fromHex(wire.replace(amountHex(1000n), amountHex(1001n)))
  expect(await readActorTransaction(changed)).toBeUndefined()
})

describe('a block', () => {
  const [id, note, none] = [filled(9), bytesHex('aabb') + bytesHex('cc'), listHex([])]
  const envelope = id.repeat(4) + bytesHex('01')
  const boundary = listHex([
    `00${envelope}${listHex([id + id])}${listHex([id])}`,
    `01${envelope}${none}${none}`,
    '02',
    '03',
  ])
  /** It has every variant and every option, and Alice signs it at nonce 5. */
  const PRIVATE = [
    `01${none.repeat(4)}${boundary}`,
    listHex([`00${envelope}`, `01${id}${note}`]) + listHex([id + note]),
    `01${id}${id}${bytesHex('')}${listHex([id.repeat(3) + note])}`,
    `01${'00'.repeat(8)}000000${listHex([`00${id}${id}`, `01${id}`])}`,
    `0101${id}${'00'.repeat(8)}01${id.repeat(3)}${bytesHex('dd')}${boundary}`,
    `${listHex([alice.id + amountHex(5n)])}00${none}${listHex([bytesHex('ee') + keyState(3)])}${bytesHex('ff')}`,
  ].join('')
  const receipt = (succeeded, fee, tip) => `0${succeeded}${'00'.repeat(16)}${[fee, tip, 99n].map(amountHex).join('')}`
  const blockOf = (wires, receipts) => fromHex(`${'00'.repeat(80)}${listHex(wires)}${listHex(receipts)}00`)

  function anyMessage(random: Random) {
    const anyId = () => toHex(random.fill(Buffer.alloc(32)))
    const some = (make) => Array.from({ length: random.between(0, 3) }, make)
    const actor = () => ({ account: anyId(), program: anyId() })
    const byAccount = (one, other) => (one.account < other.account ? -1 : 1)
    return {
      actors: some(() => ({ ...actor(), signs: random.chance(0.5) })).sort(byAccount),
      root: actor(),
      data: some(anyId).join(''),
      nonces: some(() => ({ account: anyId(), nonce: BigInt(random.word()) << 70n })).sort(byAccount),
      fee: random.chance(0.5) ? { ...FEE, tip: BigInt(random.word()) } : undefined,
      evidence: some(() => (random.chance(0.5) ? { key: `00${anyId()}` } : { program: anyId(), seed: anyId() })),
    }
  }

  test("gives each user's transaction with its receipt, behind a private one too", () => {
    const random = new Random('blocks')
    for (let round = 0; round < 100; round++) {
      const message = anyMessage(random)
      const { wire, hash } = wireOf(message, [])
      expect(contentOf(fromHex(wire))).toEqual({ ...message, witnesses: [] })
      expect(transactionsIn(blockOf([PRIVATE, wire, wire], [receipt(1, 7n, 0n), receipt(0, 20n, 3n)]))).toMatchObject([
        { call: undefined, nonces: [{ account: alice.id, nonce: 5n }], succeeded: true, charged: 7n },
        { call: message, hash, succeeded: false, charged: 23n },
      ])
    }
  })

  test('is refused if it is cut short or goes on', () => {
    const block = blockOf([PRIVATE], [receipt(1, 7n, 0n)])
    for (let length = 0; length < block.length; length += 7)
      expect(() => transactionsIn(block.subarray(0, length))).toThrow(RangeError)
    expect(() => transactionsIn(Buffer.concat([block, Buffer.alloc(1)]))).toThrow(RangeError)
  })
})
