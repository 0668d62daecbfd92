// The library's own wrapper makes a new buffer for each result, so the module below it is used. Each call gives the
// size of its output, or -1.
declare module '@foxglove/wasm-zstd/dist/wasm-zstd.js' {
  export default function load(): Promise<{
    HEAPU8: Uint8Array
    _malloc(bytes: number): number
    _compress(output: number, capacity: number, input: number, length: number, level: number): number
    _decompress(output: number, capacity: number, input: number, length: number): number
  }>
}
