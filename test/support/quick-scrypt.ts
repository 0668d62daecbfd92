// A passphrase takes a second to set and a second to check, by design. Those that a test's own process sets take none.
import { Encrypter } from 'age-encryption'

// A fixture is what a user would have stored.
if (!process.env.WRITE_FIXTURE) {
  const { setPassphrase } = Encrypter.prototype
  Encrypter.prototype.setPassphrase = function (passphrase) {
    this.setScryptWorkFactor(1)
    setPassphrase.call(this, passphrase)
  }
}
