export default {
  name: 'text.count',
  description: 'Counts the words in a text.',
  input: {
    type: 'object',
    properties: { text: { type: 'string', description: 'The text to count.' } },
    required: ['text'],
  },
  async run({ text }) {
    return { words: text.split(/\s+/).filter(Boolean).length }
  },
}
