import * as z from 'zod'
import { release04 } from './0.4.ts'
import { release05 } from './0.5.ts'
import type { Release } from './release.ts'

export const releaseNameSchema = z.enum(['0.4', '0.5'])
export type ReleaseName = z.infer<typeof releaseNameSchema>

/** The releases of `lez_core` that the agent can use. Nothing outside this folder decides anything by a release's name. */
export const RELEASES: Readonly<Record<ReleaseName, Release>> = { '0.4': release04, '0.5': release05 }

/** For error messages. */
export const KNOWN_RELEASES = releaseNameSchema.options.join(' or ')
