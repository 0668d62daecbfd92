// What tests do to a chain from outside. It works alike on anvil and on the stand-in.
import { encodeFunctionData, getContractAddress, keccak256, numberToHex, parseAbi, toBytes } from 'viem'
import { privateKeyToAccount } from 'viem/accounts'
import { proofOf } from '../../../src/networks/evm/action.ts'
import { TOKEN_ABI } from '../../../src/networks/evm/values.ts'

export const CHAIN_ID = 31_337
export const accountNamed = (name: string) => privateKeyToAccount(keccak256(toBytes(name)))
export const lower = (text: string) => text.toLowerCase() as `0x${string}`

/** It is rich, and has deployed the contracts. */
export const FAUCET = accountNamed('faucet')
export const [TOKEN, SHOP, ORACLE] = [0n, 1n, 2n].map((nonce) =>
  lower(getContractAddress({ from: FAUCET.address, nonce })),
)
export const USDC = { symbol: 'USDC', decimals: 6, address: TOKEN }
export const ETHER = 10n ** 18n
export const GWEI = 10n ** 9n

export const FIXTURE_ABI = [
  ...TOKEN_ABI,
  ...parseAbi([
    'function mint(address, uint256)',
    'function cancelAuthorization(address, bytes32, uint8, bytes32, bytes32)',
    'function post(address, address, uint256, string, uint256)',
  ]),
]
export const dataFor = (functionName, ...args) => encodeFunctionData({ abi: FIXTURE_ABI, functionName, args })

export function toolsFor(rpc) {
  async function transact(request, account = FAUCET) {
    const nonce = Number(await rpc('eth_getTransactionCount', [account.address, 'pending']))
    const fees = { gas: 3_000_000n, maxFeePerGas: 10n * GWEI, maxPriorityFeePerGas: 0n }
    const signed = await account.signTransaction({ type: 'eip1559', chainId: CHAIN_ID, nonce, ...fees, ...request })
    return rpc('eth_sendRawTransaction', [signed])
  }
  const tokens = async (address) =>
    BigInt(await rpc('eth_call', [{ to: TOKEN, data: dataFor('balanceOf', address) }, 'latest']))
  const mine = async (blocks = 1) => {
    for (let left = blocks; left > 0; left--) await rpc('evm_mine', [])
  }
  return {
    rpc,
    transact,
    tokens,
    mine,
    ether: async (address) => BigInt(await rpc('eth_getBalance', [address, 'latest'])),
    nonce: async (address) => Number(await rpc('eth_getTransactionCount', [address, 'latest'])),
    mint: (address, amount) => transact({ to: TOKEN, data: dataFor('mint', address, amount) }),
    /** Pays an invoice as another agent would. */
    payInvoice({ address, reference, secret }, amount, asset, account = FAUCET) {
      const sender = lower(account.address)
      const accessList = [{ address: sender, storageKeys: [reference, proofOf(secret, sender)] }]
      const call =
        asset === 'ETH' ? { to: address, value: amount } : { to: TOKEN, data: dataFor('transfer', address, amount) }
      return transact({ ...call, accessList }, account)
    },
    automine: (isOn: boolean) => rpc('evm_setAutomine', [isOn]),
    /** Replaces the newest blocks by empty ones. */
    reorganise: (depth: number) => rpc('anvil_reorg', [depth, []]),
    async setBaseFee(fee: bigint) {
      await rpc('anvil_setNextBlockBaseFeePerGas', [numberToHex(fee)])
      await mine()
    },
    async passTime(seconds: number) {
      await rpc('evm_increaseTime', [seconds])
      await mine()
    },
  }
}
