const named = (variable: string) => process.env[variable]?.trim() || undefined

/** Only what the user names is used. None has a default. */
export const ENDPOINTS = {
  messagingUrl: named('LIVE_MESSAGING_URL'),
  storageUrl: named('LIVE_STORAGE_URL'),
  sequencerUrl: named('LIVE_SEQUENCER_URL'),
  funderHome: named('LIVE_FUNDER_HOME'),
}

export const USAGE = `No endpoint is named, so nothing was run. Set any of these (see docs/testing.md):
  LIVE_MESSAGING_URL   a messaging node's REST API
  LIVE_STORAGE_URL     a storage node's REST API
  LIVE_SEQUENCER_URL   a sequencer's RPC, which is only read
  LIVE_FUNDER_HOME     the home of a running agent, which pays for the use cases on its own chain`
