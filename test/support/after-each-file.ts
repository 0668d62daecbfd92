import { afterAll, vi } from 'vitest'

// The next file runs in the same process.
afterAll(() => {
  vi.restoreAllMocks()
  // A spy keeps the arguments of its calls, and with them whole agents.
  vi.clearAllMocks()
  vi.unstubAllEnvs()
  vi.unstubAllGlobals()
})
