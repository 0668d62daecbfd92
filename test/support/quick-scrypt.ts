import { Encrypter } from 'age-encryption'
import { onTestFinished, vi } from 'vitest'

/** For a test that opens a home many times: the passphrases that it sets take no second each to check. */
export function useQuickScrypt() {
  const { setPassphrase } = Encrypter.prototype
  const spy = vi.spyOn(Encrypter.prototype, 'setPassphrase').mockImplementation(function (passphrase) {
    this.setScryptWorkFactor(1)
    setPassphrase.call(this, passphrase)
  })
  onTestFinished(() => spy.mockRestore())
}
