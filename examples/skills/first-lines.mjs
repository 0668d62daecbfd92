export default {
  name: 'text.head',
  description: 'Gives the first lines of a text.',
  input: {
    type: 'object',
    properties: { text: { type: 'string' }, lines: { type: 'integer', minimum: 1 } },
    required: ['text', 'lines'],
  },
  price: ({ lines }) => 2 * lines,
  run({ text, lines }, context) {
    const head = text.split('\n').slice(0, lines)
    context.charge(2 * head.length)
    return head.join('\n')
  },
}
