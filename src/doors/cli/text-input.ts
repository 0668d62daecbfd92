export { decodeText } from '../../base/values/decode.ts'
