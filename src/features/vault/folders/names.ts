// A file's name is any bytes, so paths in a snapshot are held as "byte strings", with one character for each byte.
import { isUtf8 } from 'node:buffer'

/** The path of the snapshot's own folder. */
export const ROOT = '.'

const NOT_ASCII = /[\u0080-\uffff]/

export function bytesOf(text: string): string {
  return Buffer.from(text).toString('latin1')
}

/** For people and for patterns. A name that is not UTF-8 shows its other bytes as `\xNN`. */
export function textOf(path: string): string {
  if (!NOT_ASCII.test(path)) return path
  const readable = (name: string): string => {
    const bytes = Buffer.from(name, 'latin1')
    return isUtf8(bytes)
      ? bytes.toString()
      : name.replace(/[\x80-\xff]/g, (one) => `\\x${one.charCodeAt(0).toString(16)}`)
  }
  return path.split('/').map(readable).join('/')
}

/** As `node:fs` takes it. */
export function onDisk(folder: string, path: string): string | Buffer {
  const whole = path === ROOT ? folder : `${folder}/${path}`
  return NOT_ASCII.test(whole) ? Buffer.from(whole, 'latin1') : whole
}

export function parentOf(path: string): string {
  return path.includes('/') ? path.slice(0, path.lastIndexOf('/')) : ROOT
}

/** Whether `path` is `folder`, or lies in it. */
export function isWithin(folder: string, path: string): boolean {
  return folder === ROOT || path === folder || (path.startsWith(folder) && path[folder.length] === '/')
}

/** The order of a manifest: a folder, then all that is in it, by the bytes of the names. */
export function comesBefore(path: string, other: string): boolean {
  if (path === other || other === ROOT) return false
  return path === ROOT || path.replaceAll('/', '\0') < other.replaceAll('/', '\0')
}

/** The form in which a search compares names, so that letter case and composed accents do not matter. */
export function searchForm(text: string): string {
  return (NOT_ASCII.test(text) ? text.normalize() : text).toLowerCase()
}
