#!/usr/bin/env node
import { standInFor } from './logos-core.mjs'

await standInFor('logosctl')
