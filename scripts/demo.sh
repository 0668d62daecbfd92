#!/usr/bin/env sh
# Sets up a fresh clone and plays the use cases.
cd "$(dirname "$0")/.." && exec npm run --silent demo -- "$@"
