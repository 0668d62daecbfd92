import type { Backoff } from '../../base/async/backoff.ts'
import { HOUR_MS, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import { MAX_FRAMES_IN_PACKET } from './wire.ts'

/**
 * Everything that depends on whether the network limits how many messages may be sent. The node reports that while it
 * runs, so unlike `core.timings` these do not follow from the network's name.
 */
export interface Pace {
  /** How long an acknowledgement waits for a frame that it could share a message with. */
  ackMs: number
  /** The waits before a message that got no answer is sent again. */
  retry: Backoff
  /** New frames for an absent device cause at most one message in this time. */
  absentMs: number
  /** Frames that may linger cause at most one message in this time. */
  streamMs: number
  /**
   * A burst moves in steps: a packet holds at most this many frames, and a receiver answers them before it opens the
   * next. Small steps let both sides work at once, and large ones take fewer messages.
   */
  stepFrames: number
  /** How many recent peers a device tells that it has started. */
  peersToldOfStart: number
  /** Members who join a group this close together share one MLS commit. */
  groupCommitMs: number
  /** How long a member gathers a group's posts before it sends one receipt for them all. */
  groupReceiptMs: number
  /** How long members have to send that receipt before each is sent the post directly. */
  groupReceiptWaitMs: number
  /** How long a group's creator, and then its members, have to say whether the roster has changed. */
  groupRosterWaitMs: number
  /** How long another copy of the agent has to answer each of the calls that it makes at its start. */
  copyAnswerMs: number
  /** How often two running copies of an agent ask whether the other is still there. */
  copyWatchMs: number
  /** How often a running call reports its progress to the owner. */
  ownerUpdateMs: number
}

export const FREE_PACE: Pace = {
  ackMs: 750,
  retry: { firstMs: 1500, growth: 1.5, longestMs: HOUR_MS },
  absentMs: 5 * SECOND_MS,
  streamMs: 0,
  stepFrames: 128,
  peersToldOfStart: 256,
  groupCommitMs: 200,
  groupReceiptMs: 300,
  groupReceiptWaitMs: 2 * SECOND_MS,
  groupRosterWaitMs: 3 * SECOND_MS,
  copyAnswerMs: 700,
  copyWatchMs: 5 * SECOND_MS,
  ownerUpdateMs: 50,
}

/** The public network allows about one message in six seconds. */
export const RATIONED_PACE: Pace = {
  ackMs: 3 * SECOND_MS,
  retry: { firstMs: 10 * SECOND_MS, growth: 3, longestMs: 6 * HOUR_MS },
  absentMs: 5 * MINUTE_MS,
  streamMs: 15 * SECOND_MS,
  stepFrames: MAX_FRAMES_IN_PACKET,
  peersToldOfStart: 8,
  groupCommitMs: 30 * SECOND_MS,
  groupReceiptMs: 10 * SECOND_MS,
  groupReceiptWaitMs: 30 * SECOND_MS,
  groupRosterWaitMs: 20 * SECOND_MS,
  copyAnswerMs: 3 * SECOND_MS,
  copyWatchMs: 2 * MINUTE_MS,
  ownerUpdateMs: 10 * SECOND_MS,
}
