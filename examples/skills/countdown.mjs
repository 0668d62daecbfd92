import { defineSkill, z } from 'logos-agent'

export default defineSkill({
  name: 'demo.countdown',
  description: 'Counts down, one streamed number at a time.',
  input: z.object({ from: z.number().int().min(1).max(100).optional() }),
  async run({ from }, context) {
    const start = from ?? Number(await context.ask('From which number?'))
    for (let number = start; number > 0; number--) context.emit(number)
    return 'lift-off'
  },
})
