/** Breaks at spaces where it can. A character that may be wide counts as two columns, so no row overflows. */
export function wrap(text: string, columns: number): string[] {
  return text.split('\n').flatMap((line) => {
    if (2 * line.length <= columns) return [line]
    const rows: string[] = []
    let row = ''
    for (const character of line) {
      while (row !== '' && widthOf(row + character) > columns) {
        const cut = row.lastIndexOf(' ') + 1 || row.length
        rows.push(row.slice(0, cut))
        row = row.slice(cut)
      }
      row += character
    }
    return [...rows, row]
  })
}

function widthOf(text: string): number {
  return [...text].length + (text.match(/[\u{1100}-\u{1fff}\u{2300}-\u{24ff}\u{25a0}-\u{10ffff}]/gu)?.length ?? 0)
}
