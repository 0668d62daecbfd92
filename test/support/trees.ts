import { createHash } from 'node:crypto'
import * as fs from 'node:fs'
import { dirname, join } from 'node:path'

/** Writes files by their paths, and returns the folder. */
export function writeTree(folder, files) {
  fs.mkdirSync(folder, { recursive: true })
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(folder, path)), { recursive: true })
    fs.writeFileSync(join(folder, path), content)
  }
  return folder
}

/** All that a snapshot must keep of a folder, by path, with one character for each byte of a name. */
export function describeTree(folder, path = '.') {
  const place = Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(path, 'latin1')])
  const stats = fs.lstatSync(place)
  const about = `${stats.mode.toString(8)} ${(stats.mtimeMs / 1000).toFixed(6)}`
  if (stats.isSymbolicLink()) return { [path]: `${about} -> ${fs.readlinkSync(place, 'latin1')}` }
  if (stats.isFile()) {
    return { [path]: `${about} ${stats.nlink} ${createHash('sha256').update(fs.readFileSync(place)).digest('hex')}` }
  }
  const inside = fs.readdirSync(place, 'latin1').map((name) => describeTree(folder, `${path}/${name}`))
  return Object.assign({ [path]: about }, ...inside)
}

/** The text of each file, by its path. */
export function readTree(folder) {
  const files = fs.readdirSync(folder, { recursive: true }).filter((path) => fs.lstatSync(join(folder, path)).isFile())
  return Object.fromEntries(files.map((path) => [path, fs.readFileSync(join(folder, path), 'latin1')]))
}
