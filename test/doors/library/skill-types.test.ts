import { compile } from 'json-schema-to-typescript'
import { expect, it } from 'vitest'
import * as z from 'zod'
import { packagePath } from '../../../src/base/package.ts'
import { heldResultSchema } from '../../../src/core/gate/approvals.ts'
import { coreWithEverySkill } from '../../support/whole-agent.ts'

const objectOf = (properties) => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
})

/** A schema that allows anything stands for any JSON value, and an object with no fields allows none. */
function withOurTypes(_, schema) {
  if (typeof schema !== 'object' || schema === null || Array.isArray(schema)) return schema
  const { description, ...rest } = schema
  if (Object.keys(rest).length === 0) return { description, tsType: 'Json' }
  const isEmpty = schema.additionalProperties === false && Object.keys(schema.properties ?? {}).length === 0
  return isEmpty ? { tsType: 'Record<string, never>' } : schema
}

/** The library sends a `bigint` as text, so one fits wherever a number may be given as text. */
function withBigints(_, schema) {
  const types = schema?.anyOf?.map(({ type }) => type) ?? schema?.type
  return String(types) === 'string,number'
    ? { description: schema.description, tsType: 'string | number | bigint' }
    : schema
}

/** An operator's call can wait for the owner only if it changes settings or may loosen something. A spend says so in its own result. */
function signatureOf(skill, { input_schema }) {
  const output =
    skill.loosens || skill.effect === 'settings' ? z.union([skill.output(), heldResultSchema]) : skill.output()
  const { $schema: _, ...result } = z.toJSONSchema(output, { unrepresentable: 'any' })
  return {
    description: skill.description,
    ...objectOf({ params: JSON.parse(JSON.stringify(input_schema, withBigints)), result }),
  }
}

it("the library's types match the skills' schemas (`npm run docs` writes them)", async () => {
  const core = await coreWithEverySkill()
  const skills = core.skills.all()
  expect(skills.filter((skill) => !skill.output).map(({ name }) => name)).toEqual([])

  const signatures = skills.map((skill) => [skill.name, signatureOf(skill, core.skills.describe(skill))])
  const schema = JSON.parse(JSON.stringify(objectOf(Object.fromEntries(signatures)), withOurTypes))
  const source = await compile(schema, 'Skills', {
    bannerComment:
      "// `npm run docs` generates this file from the skills' schemas.\nimport type { Json } from '../../base/values/json.ts'",
    ignoreMinAndMaxItems: true,
    style: { semi: false, singleQuote: true, printWidth: 120, bracketSpacing: true },
  })
  const compact = source.replace(/\/\*\*\n\s+\* (.*)\n\s+\*\//g, '/** $1 */')
  await expect(compact).toMatchFileSnapshot(packagePath('src/doors/library/skills.generated.ts'))
})
