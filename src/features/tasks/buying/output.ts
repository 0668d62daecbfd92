// Puts a provider's result and streamed chunks together from its updates. Nothing here reads or writes anything.
import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'
import { assertWithinLimits, mostBytesOf } from '../../../base/values/json.ts'
import { jsonSchema } from '../../../base/values/schemas.ts'
import { MAX_PAYLOAD_BYTES } from '../../../core/gate/gate.ts'
import { contentOf } from '../protocol/content.ts'
import * as wire from '../protocol/wire.ts'
import { artifactsSchema, markSchema } from '../task-record.ts'

/** One line of a purchase's log, which is what `agent.subscribe` shows. */
export const updateSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('status'), state: z.enum(wire.STATES), message: z.string().optional() }),
  z.object({ type: z.literal('chunk'), chunk: jsonSchema }),
  // The provider began its stream again, and the chunks before this are void.
  z.object({ type: z.literal('restart') }),
])
export type Update = z.infer<typeof updateSchema>

/** What the provider has delivered so far. */
export const outputSchema = z.object({
  artifacts: artifactsSchema,
  stream: z.object({ id: z.string(), chunks: z.number() }).optional(),
  /** How many updates the log holds. */
  logged: z.number(),
  /** An update was missed, and the whole task has been asked for. */
  catchingUp: markSchema,
  /** The provider answered with a bare message. */
  direct: markSchema,
})
export type Output = Readonly<z.infer<typeof outputSchema>>

/** It has every field, because a copy that only changes fields is several times as fast as one that adds a field. */
export const NO_OUTPUT: Output = {
  artifacts: [],
  stream: undefined,
  logged: 0,
  catchingUp: undefined,
  direct: undefined,
}

/** `updates` are for the log. `status` is left out while anything that came before it is missing. */
type Reading = { output: Output; updates: Update[]; status?: wire.Status }

/** Throws `limit_exceeded` if the provider sent more than a task can carry. */
export function readEvent(output: Output, event: wire.TaskEvent): Reading {
  const { task, message, statusUpdate, artifactUpdate } = event
  if (task) return readSnapshot(output, task)
  if (message) {
    return {
      output: { ...withResult(output, message.parts), direct: true },
      updates: [],
      status: { state: 'completed' },
    }
  }
  // The snapshot that is on its way holds this update too.
  if (output.catchingUp) return { output, updates: [] }
  if (statusUpdate) {
    const had = { chunks: output.stream?.chunks ?? 0, artifacts: output.artifacts.length }
    const { chunks = had.chunks, artifacts = had.artifacts } = statusUpdate.metadata ?? {}
    const isInStep = chunks === had.chunks && artifacts === had.artifacts
    return isInStep ? { output, updates: [], status: statusUpdate.status } : missedSome(output)
  }
  return artifactUpdate ? readArtifact(output, artifactUpdate) : { output, updates: [] }
}

export function withResult(output: Output, parts: wire.Part[]): Output {
  return withArtifacts(output, [{ artifactId: wire.RESULT_ARTIFACT, parts }])
}

export function resultOf({ artifacts }: Pick<Output, 'artifacts'>): wire.Part[] {
  return artifacts.length === 1 ? (artifacts[0]?.parts ?? []) : artifacts.flatMap(({ parts }) => parts)
}

function readSnapshot(before: Output, { artifacts, status }: NonNullable<wire.TaskEvent['task']>): Reading {
  const stream = artifacts.find(({ artifactId }) => artifactId.startsWith(wire.STREAM_ARTIFACT))
  const fresh = stream?.parts.slice(chunksHad(before, stream.artifactId)) ?? []
  const { output, updates } = readChunks({ ...before, catchingUp: undefined }, stream?.artifactId, fresh)
  const others = artifacts.filter((artifact) => artifact !== stream)
  return { output: withArtifacts(output, others), updates, status }
}

function readArtifact(output: Output, update: NonNullable<wire.TaskEvent['artifactUpdate']>): Reading {
  const { artifactId, parts } = update.artifact
  if (artifactId.startsWith(wire.STREAM_ARTIFACT)) {
    const isNext = update.metadata?.index === chunksHad(output, artifactId)
    return isNext ? readChunks(output, artifactId, parts) : missedSome(output)
  }
  const earlier = update.append ? output.artifacts.find((other) => other.artifactId === artifactId) : undefined
  const others = output.artifacts.filter((other) => other.artifactId !== artifactId)
  const artifact = { artifactId, parts: [...(earlier?.parts ?? []), ...parts] }
  return { output: withArtifacts(output, [...others, artifact]), updates: [] }
}

function readChunks(output: Output, streamId: string | undefined, parts: wire.Part[]): Reading {
  const updates: Update[] = output.stream && output.stream.id !== streamId ? [{ type: 'restart' }] : []
  for (const part of parts) {
    const chunk = contentOf([part])
    assertWithinLimits(chunk, Infinity)
    updates.push({ type: 'chunk', chunk })
  }
  const stream =
    streamId === undefined ? undefined : { id: streamId, chunks: chunksHad(output, streamId) + parts.length }
  return { output: { ...output, stream }, updates }
}

function chunksHad({ stream }: Output, streamId: string): number {
  return stream?.id === streamId ? stream.chunks : 0
}

function missedSome(output: Output): Reading {
  return { output: { ...output, catchingUp: true }, updates: [] }
}

function withArtifacts(output: Output, artifacts: wire.Artifact[]): Output {
  const parts = resultOf({ artifacts })
  for (const { data, metadata } of parts) {
    for (const nested of [data, metadata]) if (nested !== undefined) assertWithinLimits(nested, Infinity)
  }
  if (mostBytesOf(parts) <= MAX_PAYLOAD_BYTES) return { ...output, artifacts }
  const bytes = parts.reduce((sum, part) => sum + JSON.stringify(part).length, 0)
  if (bytes > MAX_PAYLOAD_BYTES + 1024) throw new AgentError('limit_exceeded', 'The result is over 64 MiB.')
  return { ...output, artifacts }
}
