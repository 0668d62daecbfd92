import { isObject, type JsonObject } from '../../base/values/json.ts'
import type { Core } from './core.ts'

/** OpenMetrics text: each counter, and each number or flag in `status`, as a gauge. */
export function openMetrics({ counters, network }: Core, { pid: _, name: __, ...status }: JsonObject): string {
  const { rss } = process.memoryUsage()
  const lines = [
    '# TYPE agent_build info',
    `agent_build_info{version="${status.version}",network="${network}"} 1`,
    ...gauges({ ...status, resident_memory_bytes: rss }, 'agent'),
    ...Object.entries(counters.all()).flatMap(([name, count]) => [
      `# TYPE agent_${name} counter`,
      `agent_${name}_total ${count}`,
    ]),
  ]
  return `${lines.join('\n')}\n# EOF\n`
}

function gauges(fields: JsonObject, prefix: string): string[] {
  return Object.entries(fields).flatMap(([key, value]) => {
    const name = `${prefix}_${key.replace(/\W/g, '_')}`
    if (isObject(value)) return gauges(value, name)
    const text = String(typeof value === 'boolean' ? Number(value) : value)
    return !Array.isArray(value) && /^-?\d+(\.\d+)?$/.test(text) ? [`# TYPE ${name} gauge`, `${name} ${text}`] : []
  })
}
