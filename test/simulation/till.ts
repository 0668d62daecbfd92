import type { Program } from '../../src/networks/embedded/chain/programs.ts'
import { sha256 } from '../../src/networks/logos/wallet/ids.ts'

export const TILL = sha256('simulation/till')

/** The parameters of `program.call` for a program that moves `amount` from the signer to `account`, or refuses to. */
export function tillCall(amount: number, account: string, refuses: boolean) {
  const accounts = ['self', `Public/${account}`]
  return { program_id: TILL, instruction: [amount, Number(refuses)], accounts, spend: amount }
}

export function till(onPaid: (from: string, to: string, amount: number) => void): Program {
  return ([from, to], instruction) => {
    const amount = instruction.readUInt32LE(0)
    if (instruction.readUInt32LE(4) === 1 || from.balance < amount) throw new Error('The till refuses.')
    from.balance -= BigInt(amount)
    to.balance += BigInt(amount)
    onPaid(from.id, to.id, amount)
  }
}
