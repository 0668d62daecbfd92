#!/usr/bin/env node
import '../values/polyfills.ts'
