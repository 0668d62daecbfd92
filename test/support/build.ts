import { execFileSync } from 'node:child_process'

/** Tests start the built command and its workers, so they must never see a stale build. */
export default function build() {
  execFileSync(process.execPath, ['scripts/build.mjs'], { stdio: 'inherit' })
}
