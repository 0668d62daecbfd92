// A passphrase takes a second to set and a second to check, by design. Those that a test's own process sets take none.
import { Encrypter } from 'age-encryption'

// A fixture is what a user would have stored.
if (!process.env.WRITE_FIXTURE) {
  Encrypter.prototype.setPassphrase = function (passphrase) {
    Object.assign(this, { passphrase, scryptWorkFactor: 1 })
  }
}
