// What the `messaging.*` skills return.
import * as z from 'zod'

/** An address in a result. Unlike `addressSchema` it transforms nothing, so a JSON Schema can be made from it. */
export const addressOutput = z.templateLiteral(['logos1', z.string()])

export const messagePageOutput = () =>
  z.object({
    messages: z.array(
      z.object({
        message_id: z.string(),
        from: addressOutput,
        group_id: z.string().optional(),
        message: z.string(),
        received_at: z.string(),
        position: z.number(),
      }),
    ),
    more: z.boolean(),
  })
export type MessagePage = z.infer<ReturnType<typeof messagePageOutput>>
export type Message = MessagePage['messages'][number]

export const groupOutput = () =>
  z.object({
    group_id: z.string(),
    status: z.enum(['joined', 'invited']),
    name: z.string(),
    creator: addressOutput,
    members: z.array(addressOutput),
    /** For the creator: members who may not have the latest roster, and so may still write to one who was removed. */
    not_reached: z.array(addressOutput).optional(),
  })
export type GroupResult = z.infer<ReturnType<typeof groupOutput>>
