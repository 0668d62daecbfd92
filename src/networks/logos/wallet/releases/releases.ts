import * as z from 'zod'
import { release04 } from './0.4.ts'
import { release05 } from './0.5.ts'
import type { Release } from './release.ts'

export const releaseNameSchema = z.enum(['0.4', '0.5'])
export type ReleaseName = z.infer<typeof releaseNameSchema>

/** The releases of `lez_core` whose wallet the agent uses. Nothing outside this folder decides anything by a release's name. */
export const RELEASES: Readonly<Record<ReleaseName, Release>> = { '0.4': release04, '0.5': release05 }

/** `lez_core` 0.6, on LEZ v0.4. That chain has a rail of its own, in ../actors, which calls none of the module's methods. */
export const ACTOR_RELEASE = '0.6'
export type ModuleRelease = ReleaseName | typeof ACTOR_RELEASE

/** For error messages. */
export const KNOWN_RELEASES = `${releaseNameSchema.options.join(', ')} or ${ACTOR_RELEASE}`
