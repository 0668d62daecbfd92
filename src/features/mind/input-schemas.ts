// Schemas for what people type, which several settings and skills share.
import * as z from 'zod'

export const nameSchema = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z0-9][a-z0-9_-]{0,39}$/, 'Use up to 40 letters, digits, dashes and underscores.')
  .describe('A short name, such as daily-report.')

export const httpUrlSchema = z
  .string()
  .trim()
  .pipe(z.url({ protocol: /^https?$/, error: 'Expected a URL that starts with http:// or https://.' }))
  .transform((text) => new URL(text))
  .refine((url) => url.username === '' && url.password === '', 'Leave the user name and password out of the URL.')

/** Blank text and `none` unset a setting, as `null` does. */
export function unsettable<Value>(schema: z.ZodType<Value>): z.ZodType<Value | null> {
  const isBlank = (given: unknown): boolean => typeof given === 'string' && /^\s*(none)?\s*$/i.test(given)
  return z.preprocess((given) => (isBlank(given) ? null : given), schema.nullable())
}

export const timeZoneSchema = z.string().trim().refine(isTimeZone, 'Expected a time zone such as Europe/Berlin.')

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat('en', { timeZone }))
  } catch {
    return false
  }
}
