/**
 * Control characters but for newline and tab, and all that reverse text or cannot be seen. A joiner, or a choice between
 * text and emoji, is let through after a character that can need one: emoji and several scripts are written with them.
 */
const UNSAFE =
  /[^\P{Cc}\n\t]|[\u2028\u2029\ufff9-\ufffb]|(?!(?<=[^\p{ASCII}\p{DI}]\ufe0f?)(?:\u200c|\u200d)|(?<=\p{Emoji})(?:\ufe0e|\ufe0f))\p{DI}/gu

/** Makes anybody's text safe to print: a character that a terminal would obey or hide is shown as JSON escapes it. */
export function printable(text: string): string {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`
  return text.replaceAll('\r\n', '\n').replace(UNSAFE, (character) => character.split('').map(escaped).join(''))
}

/** Like `printable`, on one line, so that it cannot pass for a line of ours. */
export function oneLine(text: string): string {
  return printable(text).replaceAll('\n', '\\n').replaceAll('\t', ' ')
}
