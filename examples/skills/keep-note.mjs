export default {
  name: 'note.keep',
  description: 'Keeps a note in the vault.',
  input: { type: 'object', properties: { note: { type: 'string' } }, required: ['note'] },
  async run({ note }, context) {
    const { address } = await context.call('storage.upload', { label: 'note', data: note })
    return { address }
  },
}
