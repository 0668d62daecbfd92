type Write = (fields: Record<string, unknown>, message: string) => void

/** Structured log. Never pass it a key, a payment identifier, file content or message text. */
export interface Log {
  debug: Write
  info: Write
  warn: Write
  error: Write
}

const ignore: Write = () => {}

export const silentLog: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore }
