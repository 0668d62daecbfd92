// A package repository, as Basecamp reads it. Neither of its two files has a signature of its own: the index repeats
// each package's signed manifest and signature, and Basecamp refuses a download that does not match them.
import * as z from 'zod'
import { AgentError } from '../src/base/values/errors.ts'
import type { JsonObject } from '../src/base/values/json.ts'
import { jsonObjectSchema } from '../src/base/values/schemas.ts'
import { sha256 } from './manifest.ts'
import type { Package } from './package.ts'

const NAME = 'logos-agent'
const INDEX_FILE = 'index.json'
export const REPOSITORY_FILE = 'logos-repo.json'

const listedManifestSchema = z.object({ name: z.string(), hashes: z.object({ root: z.string() }) })

/** The address of the folder that will serve the catalogue, with its final slash. */
export function parseCatalogueUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (url?.protocol !== 'https:' || url.username || url.password || url.search || url.hash) {
    const wanted = 'the https:// address of a folder, with no password, query or fragment'
    throw new AgentError('invalid_argument', `--url needs ${wanted}. Basecamp reads catalogues over HTTPS only.`)
  }
  if (!url.pathname.endsWith('/')) url.pathname += '/'
  return url
}

/** The content of each of the catalogue's files, by name. The packages are served beside them, as `NAME.lgx`. */
export function catalogueFiles(packages: readonly Package[], folder: URL, now: Date): Record<string, JsonObject> {
  const time = now.toISOString().replace(/\.\d+Z$/, 'Z')
  const signers = new Set(packages.flatMap(({ signature }) => (signature ? [String(parse(signature).did)] : [])))
  return {
    [REPOSITORY_FILE]: {
      schemaVersion: 1,
      name: NAME,
      displayName: 'Logos Agent',
      description: 'An autonomous agent, and the app with which you own it',
      indexUrl: new URL(INDEX_FILE, folder).href,
      trustedSigners: [...signers].map((did) => ({ did, name: NAME })),
    },
    [INDEX_FILE]: {
      schemaVersion: 2,
      repositoryName: NAME,
      generatedAt: time,
      packages: packages.map((listed) => listingOf(listed, folder, time)),
    },
  }
}

function listingOf(
  { archive, manifest: manifestText, signature }: Package,
  folder: URL,
  releasedAt: string,
): JsonObject {
  const manifest = parse(manifestText)
  const { name, hashes } = listedManifestSchema.parse(manifest)
  const version = {
    releasedAt,
    url: new URL(`${name}.lgx`, folder).href,
    size: archive.length,
    sha256: sha256(archive),
    rootHash: hashes.root,
    manifest,
    signature: signature && parse(signature),
  }
  return { name, versions: [version] }
}

function parse(text: string): JsonObject {
  return jsonObjectSchema.parse(JSON.parse(text))
}
