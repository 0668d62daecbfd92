import { randomBytes } from 'node:crypto'
import { getCiphersuiteFromName, getCiphersuiteImpl } from 'ts-mls'
import { expect, test } from 'vitest'
import { KeyPair, open, seal } from '../../../src/core/channel/mls/hpke.ts'
import { SUITE_NAME } from '../../../src/core/channel/mls/suite.ts'

const hex = (text) => Buffer.from(text, 'hex')

test("keys and the first message match RFC 9180's vector A.1.1", () => {
  const ephemeral = KeyPair.derive(hex('7268600d403fce431561aef583ee1613527cff655c1343f29812e66706df3234'))
  const recipient = KeyPair.derive(hex('6db9df30aa07dd42ee5e8181afdb977e538f5e1fec8a06223f33f7013e525037'))
  expect(ephemeral.publicKey).toEqual(hex('37fda3567bdbd628e88668c3c8d7e97d1d1253b6d4ea6d44c150f741f1bf4431'))
  expect(recipient.publicKey).toEqual(hex('3948cfe0ad1ddb695d780e59077195da6c56506b027329794ab02bca80815c4d'))
  const ciphertext = hex('f938558b5d72f1a23810b4be2ab4f84331acc02fc97babc53a52ae8218a355a96d8770ac83d07bea87e13c512a')
  const info = Buffer.from('Ode on a Grecian Urn')
  const plaintext = open(recipient, ephemeral.publicKey, ciphertext, info, Buffer.from('Count-0'))
  expect(plaintext.toString()).toBe('Beauty is truth, truth beauty')
})

test("it and ts-mls's own HPKE each open what the other seals", async () => {
  const { hpke } = await getCiphersuiteImpl(getCiphersuiteFromName(SUITE_NAME))
  const material = new Uint8Array(randomBytes(32))
  const ours = KeyPair.derive(material)
  const theirs = await hpke.deriveKeyPair(material)
  const text = new TextEncoder().encode('a secret')
  const info = new TextEncoder().encode('a purpose')

  const fromUs = seal(ours.publicKey, text, info)
  expect(await hpke.open(theirs.privateKey, new Uint8Array(fromUs.enc), new Uint8Array(fromUs.ct), info)).toEqual(text)
  const fromThem = await hpke.seal(theirs.publicKey, text, info)
  expect(open(ours, fromThem.enc, fromThem.ct, info)).toEqual(Buffer.from(text))
})

test('nothing is sealed to a key that would make the shared secret all zeros', () => {
  expect(() => seal(new Uint8Array(32), Buffer.from('a secret'), Buffer.from('a purpose'))).toThrow()
})
