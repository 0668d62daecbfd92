// `npm run docs` generates this file from the skills' schemas.
import type { Json } from '../../base/values/json.ts'

export interface Skills {
  /** Adds up what paid tasks earned or cost, by skill, contact or month, and lists them with receipts. */
  'agent.accounts': {
    params: {
      /** served for sales, or hired for purchases. */
      role?: string
      /** From the start of this: 2030-01-31, 2030-01, yesterday, last month, or 7d. */
      since?: string | number | bigint
      /** Up to the end of this day, month or year, or up to this time. */
      until?: string | number | bigint
      /** Only tasks with this agent. */
      agent_address?: string
      /** Only tasks of this skill. */
      skill?: string
      /** A total for each skill, contact or month. */
      by?: string
      /** How many tasks to list, newest first. Totals cover all. */
      limit?: string | number | bigint
    }
    result: {
      totals: {
        group?: string
        asset: string
        tasks: number
        amount: string
      }[]
      tasks: {
        task_id: string
        time: string
        agent_address: string
        contact?: string
        skill: string
        state:
          | 'submitted'
          | 'working'
          | 'input-required'
          | 'auth-required'
          | 'completed'
          | 'failed'
          | 'canceled'
          | 'rejected'
        asset: string
        paid: string
        amount: string
        receipt?: {
          success: true
          network: string
          taskId: string
          buyer: string
          provider: string
          skill: string
          amount: string
          asset?: string
          resultDigest: string
          completedAt: string
          tab?: {
            id: string
            total: string
          }
          signature: string
        }
      }[]
      unlisted: number
    }
  }
  /** Cancels a task that this agent hired or serves. What was paid for it goes back. */
  'agent.cancel': {
    params: {
      /** The agent on the other side of the task. */
      agent_address?: string
      /** The task_id that agent.task returned. */
      task_id: string
    }
    result:
      | {
          task_id: string
          agent_address: string
          skill: string
          context_id: string
          state:
            | 'submitted'
            | 'working'
            | 'input-required'
            | 'auth-required'
            | 'completed'
            | 'failed'
            | 'canceled'
            | 'rejected'
          paid: string
          asset?: string
          error?: string
          created_at: string
          updated_at: string
          role: 'hired'
          parent_task_id?: string
          status?: 'needs_owner_approval'
          approval_id?: string
          result?: Json
          files?: {
            cid: string
            key: string
            size: number
            name: string
            sha256: string
          }[]
          saved?: {
            name: string
            size: number
            sha256: string
            path: string
          }[]
          download_error?: string
          direct?: true
          chunks?: number
          question?: string
          code?:
            | 'invalid_argument'
            | 'unknown_skill'
            | 'not_found'
            | 'forbidden'
            | 'locked'
            | 'conflict'
            | 'limit_exceeded'
            | 'insufficient_funds'
            | 'payment_failed'
            | 'denied'
            | 'expired'
            | 'paused'
            | 'canceled'
            | 'interrupted'
            | 'timeout'
            | 'unavailable'
            | 'unsupported'
            | 'not_running'
            | 'damaged'
            | 'skill_failed'
            | 'internal'
          rpc_code?: number
          note?: string
          payment?: {
            state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
            amount: string
            tx_hash?: string
            queue?: {
              place: number
              expected_seconds?: number
            }
          }
          refund?: {
            state: 'owed' | 'overdue' | 'received' | 'void'
            amount?: string
          }
          receipt?: {
            success: true
            network: string
            taskId: string
            buyer: string
            provider: string
            skill: string
            amount: string
            asset?: string
            resultDigest: string
            completedAt: string
            tab?: {
              id: string
              total: string
            }
            signature: string
          }
          tab_id?: string
          escrow?: true
        }
      | {
          task_id: string
          agent_address: string
          skill: string
          context_id: string
          state:
            | 'submitted'
            | 'working'
            | 'input-required'
            | 'auth-required'
            | 'completed'
            | 'failed'
            | 'canceled'
            | 'rejected'
          paid: string
          asset?: string
          error?: string
          created_at: string
          updated_at: string
          role: 'served'
          price: string
          receipt?: {
            success: true
            network: string
            taskId: string
            buyer: string
            provider: string
            skill: string
            amount: string
            asset?: string
            resultDigest: string
            completedAt: string
            tab?: {
              id: string
              total: string
            }
            signature: string
          }
          payment?: {
            state:
              | 'unpaid'
              | 'received'
              | 'owed'
              | 'kept'
              | 'refunded'
              | 'unrefundable'
              | 'void'
              | 'reserved'
              | 'charged'
              | 'released'
            earned?: string
          }
        }
  }
  /** Returns the agent's signed A2A card, with its offers, prices and schemas, or another agent's. */
  'agent.card': {
    params: {
      /** Whose card. By default, this agent's own. */
      agent_address?: string
    }
    result: {
      [k: string]: Json
    } | null
  }
  /** Finds agents that offer a skill and hires among them within one budget, moving on when one fails. */
  'agent.delegate': {
    params: {
      /** The skill. With by_skill, also a tag. */
      skill: string
      /** The skill's parameters, or text for its first parameter. */
      params?: Json
      /** One of cheapest, first_available, by_skill, round_robin, broadcast. */
      strategy?: string
      /** The most to spend in all. By default, the first choice's price, or in a broadcast the sum. */
      budget?: string | number | bigint
      /** Only agents on this discovery topic. */
      topic?: string
      /** How long each agent gets. */
      timeout_seconds?: string | number | bigint
      /** How many agents to try. */
      max_agents?: string | number | bigint
      /** A repeat with this key hires nobody anew. */
      idempotency_key?: string
    }
    result:
      | {
          task_id: string
          agent_address: string
          skill: string
          context_id: string
          state:
            | 'submitted'
            | 'working'
            | 'input-required'
            | 'auth-required'
            | 'completed'
            | 'failed'
            | 'canceled'
            | 'rejected'
          paid: string
          asset?: string
          error?: string
          created_at: string
          updated_at: string
          role: 'hired'
          parent_task_id?: string
          status?: 'needs_owner_approval'
          approval_id?: string
          result?: Json
          files?: {
            cid: string
            key: string
            size: number
            name: string
            sha256: string
          }[]
          saved?: {
            name: string
            size: number
            sha256: string
            path: string
          }[]
          download_error?: string
          direct?: true
          chunks?: number
          question?: string
          code?:
            | 'invalid_argument'
            | 'unknown_skill'
            | 'not_found'
            | 'forbidden'
            | 'locked'
            | 'conflict'
            | 'limit_exceeded'
            | 'insufficient_funds'
            | 'payment_failed'
            | 'denied'
            | 'expired'
            | 'paused'
            | 'canceled'
            | 'interrupted'
            | 'timeout'
            | 'unavailable'
            | 'unsupported'
            | 'not_running'
            | 'damaged'
            | 'skill_failed'
            | 'internal'
          rpc_code?: number
          note?: string
          payment?: {
            state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
            amount: string
            tx_hash?: string
            queue?: {
              place: number
              expected_seconds?: number
            }
          }
          refund?: {
            state: 'owed' | 'overdue' | 'received' | 'void'
            amount?: string
          }
          receipt?: {
            success: true
            network: string
            taskId: string
            buyer: string
            provider: string
            skill: string
            amount: string
            asset?: string
            resultDigest: string
            completedAt: string
            tab?: {
              id: string
              total: string
            }
            signature: string
          }
          tab_id?: string
          escrow?: true
          strategy: 'cheapest' | 'first_available' | 'by_skill' | 'round_robin' | 'broadcast'
          budget: string
          spent: string
          attempts?: (
            | {
                task_id: string
                agent_address: string
                skill: string
                context_id: string
                state:
                  | 'submitted'
                  | 'working'
                  | 'input-required'
                  | 'auth-required'
                  | 'completed'
                  | 'failed'
                  | 'canceled'
                  | 'rejected'
                paid: string
                asset?: string
                error?: string
                created_at: string
                updated_at: string
                role: 'hired'
                parent_task_id?: string
                status?: 'needs_owner_approval'
                approval_id?: string
                result?: Json
                files?: {
                  cid: string
                  key: string
                  size: number
                  name: string
                  sha256: string
                }[]
                saved?: {
                  name: string
                  size: number
                  sha256: string
                  path: string
                }[]
                download_error?: string
                direct?: true
                chunks?: number
                question?: string
                code?:
                  | 'invalid_argument'
                  | 'unknown_skill'
                  | 'not_found'
                  | 'forbidden'
                  | 'locked'
                  | 'conflict'
                  | 'limit_exceeded'
                  | 'insufficient_funds'
                  | 'payment_failed'
                  | 'denied'
                  | 'expired'
                  | 'paused'
                  | 'canceled'
                  | 'interrupted'
                  | 'timeout'
                  | 'unavailable'
                  | 'unsupported'
                  | 'not_running'
                  | 'damaged'
                  | 'skill_failed'
                  | 'internal'
                rpc_code?: number
                note?: string
                payment?: {
                  state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
                  amount: string
                  tx_hash?: string
                  queue?: {
                    place: number
                    expected_seconds?: number
                  }
                }
                refund?: {
                  state: 'owed' | 'overdue' | 'received' | 'void'
                  amount?: string
                }
                receipt?: {
                  success: true
                  network: string
                  taskId: string
                  buyer: string
                  provider: string
                  skill: string
                  amount: string
                  asset?: string
                  resultDigest: string
                  completedAt: string
                  tab?: {
                    id: string
                    total: string
                  }
                  signature: string
                }
                tab_id?: string
                escrow?: true
              }
            | {
                agent_address: string
                state: 'rejected'
                error: string
              }
          )[]
          results?: (
            | {
                task_id: string
                agent_address: string
                skill: string
                context_id: string
                state:
                  | 'submitted'
                  | 'working'
                  | 'input-required'
                  | 'auth-required'
                  | 'completed'
                  | 'failed'
                  | 'canceled'
                  | 'rejected'
                paid: string
                asset?: string
                error?: string
                created_at: string
                updated_at: string
                role: 'hired'
                parent_task_id?: string
                status?: 'needs_owner_approval'
                approval_id?: string
                result?: Json
                files?: {
                  cid: string
                  key: string
                  size: number
                  name: string
                  sha256: string
                }[]
                saved?: {
                  name: string
                  size: number
                  sha256: string
                  path: string
                }[]
                download_error?: string
                direct?: true
                chunks?: number
                question?: string
                code?:
                  | 'invalid_argument'
                  | 'unknown_skill'
                  | 'not_found'
                  | 'forbidden'
                  | 'locked'
                  | 'conflict'
                  | 'limit_exceeded'
                  | 'insufficient_funds'
                  | 'payment_failed'
                  | 'denied'
                  | 'expired'
                  | 'paused'
                  | 'canceled'
                  | 'interrupted'
                  | 'timeout'
                  | 'unavailable'
                  | 'unsupported'
                  | 'not_running'
                  | 'damaged'
                  | 'skill_failed'
                  | 'internal'
                rpc_code?: number
                note?: string
                payment?: {
                  state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
                  amount: string
                  tx_hash?: string
                  queue?: {
                    place: number
                    expected_seconds?: number
                  }
                }
                refund?: {
                  state: 'owed' | 'overdue' | 'received' | 'void'
                  amount?: string
                }
                receipt?: {
                  success: true
                  network: string
                  taskId: string
                  buyer: string
                  provider: string
                  skill: string
                  amount: string
                  asset?: string
                  resultDigest: string
                  completedAt: string
                  tab?: {
                    id: string
                    total: string
                  }
                  signature: string
                }
                tab_id?: string
                escrow?: true
              }
            | {
                agent_address: string
                state: 'rejected'
                error: string
              }
          )[]
        }
      | {
          state: 'failed'
          error: string
          strategy: 'cheapest' | 'first_available' | 'by_skill' | 'round_robin' | 'broadcast'
          budget: string
          spent: string
          attempts?: (
            | {
                task_id: string
                agent_address: string
                skill: string
                context_id: string
                state:
                  | 'submitted'
                  | 'working'
                  | 'input-required'
                  | 'auth-required'
                  | 'completed'
                  | 'failed'
                  | 'canceled'
                  | 'rejected'
                paid: string
                asset?: string
                error?: string
                created_at: string
                updated_at: string
                role: 'hired'
                parent_task_id?: string
                status?: 'needs_owner_approval'
                approval_id?: string
                result?: Json
                files?: {
                  cid: string
                  key: string
                  size: number
                  name: string
                  sha256: string
                }[]
                saved?: {
                  name: string
                  size: number
                  sha256: string
                  path: string
                }[]
                download_error?: string
                direct?: true
                chunks?: number
                question?: string
                code?:
                  | 'invalid_argument'
                  | 'unknown_skill'
                  | 'not_found'
                  | 'forbidden'
                  | 'locked'
                  | 'conflict'
                  | 'limit_exceeded'
                  | 'insufficient_funds'
                  | 'payment_failed'
                  | 'denied'
                  | 'expired'
                  | 'paused'
                  | 'canceled'
                  | 'interrupted'
                  | 'timeout'
                  | 'unavailable'
                  | 'unsupported'
                  | 'not_running'
                  | 'damaged'
                  | 'skill_failed'
                  | 'internal'
                rpc_code?: number
                note?: string
                payment?: {
                  state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
                  amount: string
                  tx_hash?: string
                  queue?: {
                    place: number
                    expected_seconds?: number
                  }
                }
                refund?: {
                  state: 'owed' | 'overdue' | 'received' | 'void'
                  amount?: string
                }
                receipt?: {
                  success: true
                  network: string
                  taskId: string
                  buyer: string
                  provider: string
                  skill: string
                  amount: string
                  asset?: string
                  resultDigest: string
                  completedAt: string
                  tab?: {
                    id: string
                    total: string
                  }
                  signature: string
                }
                tab_id?: string
                escrow?: true
              }
            | {
                agent_address: string
                state: 'rejected'
                error: string
              }
          )[]
          results?: (
            | {
                task_id: string
                agent_address: string
                skill: string
                context_id: string
                state:
                  | 'submitted'
                  | 'working'
                  | 'input-required'
                  | 'auth-required'
                  | 'completed'
                  | 'failed'
                  | 'canceled'
                  | 'rejected'
                paid: string
                asset?: string
                error?: string
                created_at: string
                updated_at: string
                role: 'hired'
                parent_task_id?: string
                status?: 'needs_owner_approval'
                approval_id?: string
                result?: Json
                files?: {
                  cid: string
                  key: string
                  size: number
                  name: string
                  sha256: string
                }[]
                saved?: {
                  name: string
                  size: number
                  sha256: string
                  path: string
                }[]
                download_error?: string
                direct?: true
                chunks?: number
                question?: string
                code?:
                  | 'invalid_argument'
                  | 'unknown_skill'
                  | 'not_found'
                  | 'forbidden'
                  | 'locked'
                  | 'conflict'
                  | 'limit_exceeded'
                  | 'insufficient_funds'
                  | 'payment_failed'
                  | 'denied'
                  | 'expired'
                  | 'paused'
                  | 'canceled'
                  | 'interrupted'
                  | 'timeout'
                  | 'unavailable'
                  | 'unsupported'
                  | 'not_running'
                  | 'damaged'
                  | 'skill_failed'
                  | 'internal'
                rpc_code?: number
                note?: string
                payment?: {
                  state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
                  amount: string
                  tx_hash?: string
                  queue?: {
                    place: number
                    expected_seconds?: number
                  }
                }
                refund?: {
                  state: 'owed' | 'overdue' | 'received' | 'void'
                  amount?: string
                }
                receipt?: {
                  success: true
                  network: string
                  taskId: string
                  buyer: string
                  provider: string
                  skill: string
                  amount: string
                  asset?: string
                  resultDigest: string
                  completedAt: string
                  tab?: {
                    id: string
                    total: string
                  }
                  signature: string
                }
                tab_id?: string
                escrow?: true
              }
            | {
                agent_address: string
                state: 'rejected'
                error: string
              }
          )[]
        }
  }
  /** Finds agents for hire, with their skills and prices. Those that are present come first, cheapest first. */
  'agent.discover': {
    params: {
      /** A discovery topic. By default, the agent's own, and every card that it knows. */
      topic?: string
      /** Only agents that offer this skill. */
      skill?: string
      /** Only agents with this tag. */
      tag?: string
      /** Only agents that ask at most this. */
      max_price?: string | number | bigint
      /** The size of a page. */
      limit?: string | number | bigint
      /** The `next` of the page before. */
      cursor?: string
      /** How long to listen for answers. 0 reads only what is known. */
      wait_seconds?: string | number | bigint
    }
    result: {
      agents: {
        address: string
        name: string
        description: string
        online: boolean
        announced_at?: string
        skills: {
          id: string
          description: string
          tags: string[]
          price: string
          quoted?: true
          prices?: {
            [k: string]: string
          }
        }[]
        record?: {
          address: string
          as_seller?: {
            completed: number
            paid: number
            failed: number
            canceled: number
            refunded: number
            average_ms?: number
            last_at: string
          }
          as_buyer?: {
            completed: number
            paid: number
            failed: number
            canceled: number
            refunded: number
            average_ms?: number
            last_at: string
          }
          owes_us?: {
            [k: string]: string
          }
          we_owe?: {
            [k: string]: string
          }
          gone_since?: string
        }
      }[]
      next?: string
    }
  }
  /** Returns its parameters. It is safe to offer, to try out hiring and payment. */
  'agent.echo': {
    params: {
      /** Anything. Other parameters come back too. */
      text?: Json
      [k: string]: Json | undefined
    }
    result: {
      [k: string]: Json
    }
  }
  /** Saves the files of a completed task's result in a folder. It costs nothing, and can be repeated. */
  'agent.fetch': {
    params: {
      /** The task_id that agent.task returned. */
      task_id: string
      /** A folder in the files folder, in which to save the result's files. */
      output: string
    }
    result: {
      task_id: string
      agent_address: string
      skill: string
      context_id: string
      state:
        'submitted' | 'working' | 'input-required' | 'auth-required' | 'completed' | 'failed' | 'canceled' | 'rejected'
      paid: string
      asset?: string
      error?: string
      created_at: string
      updated_at: string
      role: 'hired'
      parent_task_id?: string
      status?: 'needs_owner_approval'
      approval_id?: string
      result?: Json
      files?: {
        cid: string
        key: string
        size: number
        name: string
        sha256: string
      }[]
      saved?: {
        name: string
        size: number
        sha256: string
        path: string
      }[]
      download_error?: string
      direct?: true
      chunks?: number
      question?: string
      code?:
        | 'invalid_argument'
        | 'unknown_skill'
        | 'not_found'
        | 'forbidden'
        | 'locked'
        | 'conflict'
        | 'limit_exceeded'
        | 'insufficient_funds'
        | 'payment_failed'
        | 'denied'
        | 'expired'
        | 'paused'
        | 'canceled'
        | 'interrupted'
        | 'timeout'
        | 'unavailable'
        | 'unsupported'
        | 'not_running'
        | 'damaged'
        | 'skill_failed'
        | 'internal'
      rpc_code?: number
      note?: string
      payment?: {
        state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
        amount: string
        tx_hash?: string
        queue?: {
          place: number
          expected_seconds?: number
        }
      }
      refund?: {
        state: 'owed' | 'overdue' | 'received' | 'void'
        amount?: string
      }
      receipt?: {
        success: true
        network: string
        taskId: string
        buyer: string
        provider: string
        skill: string
        amount: string
        asset?: string
        resultDigest: string
        completedAt: string
        tab?: {
          id: string
          total: string
        }
        signature: string
      }
      tab_id?: string
      escrow?: true
    }
  }
  /** Asks another agent for its own record of this agent's tasks, with A2A's GetTask or ListTasks. */
  'agent.query': {
    params: {
      /** The agent to ask. */
      agent_address: string
      /** The A2A operation. */
      method: 'GetTask' | 'ListTasks'
      /** Its parameters. */
      params?: Json
    }
    result: {
      result?: Json
      error?: {
        code: number
        message: string
      }
    }
  }
  /** Shows this agent's own record of sellers and buyers: tasks, failures, refunds, debts and speed. */
  'agent.records': {
    params: {
      /** Only this agent. */
      agent_address?: string
      /** The size of a page. */
      limit?: string | number | bigint
      /** The `next` of the page before. */
      cursor?: string
    }
    result: {
      records: {
        address: string
        as_seller?: {
          completed: number
          paid: number
          failed: number
          canceled: number
          refunded: number
          average_ms?: number
          last_at: string
        }
        as_buyer?: {
          completed: number
          paid: number
          failed: number
          canceled: number
          refunded: number
          average_ms?: number
          last_at: string
        }
        owes_us?: {
          [k: string]: string
        }
        we_owe?: {
          [k: string]: string
        }
        gone_since?: string
      }[]
      next?: string
    }
  }
  /** Answers the question of a hired task that is in the state input-required. */
  'agent.reply': {
    params: {
      /** The task_id that agent.task returned. */
      task_id: string
      /** Text, or any JSON value. */
      answer: Json
      /** Wait until the task ends, asks a question or is held for the owner. */
      wait?: boolean | string
      /** The longest to wait. The task goes on afterwards. */
      wait_seconds?: string | number | bigint
      /** A repeat with this key is not a new answer. */
      idempotency_key?: string
    }
    result: {
      task_id: string
      agent_address: string
      skill: string
      context_id: string
      state:
        'submitted' | 'working' | 'input-required' | 'auth-required' | 'completed' | 'failed' | 'canceled' | 'rejected'
      paid: string
      asset?: string
      error?: string
      created_at: string
      updated_at: string
      role: 'hired'
      parent_task_id?: string
      status?: 'needs_owner_approval'
      approval_id?: string
      result?: Json
      files?: {
        cid: string
        key: string
        size: number
        name: string
        sha256: string
      }[]
      saved?: {
        name: string
        size: number
        sha256: string
        path: string
      }[]
      download_error?: string
      direct?: true
      chunks?: number
      question?: string
      code?:
        | 'invalid_argument'
        | 'unknown_skill'
        | 'not_found'
        | 'forbidden'
        | 'locked'
        | 'conflict'
        | 'limit_exceeded'
        | 'insufficient_funds'
        | 'payment_failed'
        | 'denied'
        | 'expired'
        | 'paused'
        | 'canceled'
        | 'interrupted'
        | 'timeout'
        | 'unavailable'
        | 'unsupported'
        | 'not_running'
        | 'damaged'
        | 'skill_failed'
        | 'internal'
      rpc_code?: number
      note?: string
      payment?: {
        state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
        amount: string
        tx_hash?: string
        queue?: {
          place: number
          expected_seconds?: number
        }
      }
      refund?: {
        state: 'owed' | 'overdue' | 'received' | 'void'
        amount?: string
      }
      receipt?: {
        success: true
        network: string
        taskId: string
        buyer: string
        provider: string
        skill: string
        amount: string
        asset?: string
        resultDigest: string
        completedAt: string
        tab?: {
          id: string
          total: string
        }
        signature: string
      }
      tab_id?: string
      escrow?: true
    }
  }
  /** Lists the sessions, which are tasks that share a context_id, or shows the tasks of one. */
  'agent.sessions': {
    params: {
      /** Show this session's tasks, oldest first. */
      context_id?: string
      /** hired or served. */
      role?: string
      /** Only with this agent. */
      agent_address?: string
      /** How many of the latest sessions, and tasks, to show. */
      limit?: string | number | bigint
    }
    result: {
      sessions: {
        context_id: string
        agent_address: string
        tasks: number
        updated_at: string
      }[]
      tasks?: (
        | {
            task_id: string
            agent_address: string
            skill: string
            context_id: string
            state:
              | 'submitted'
              | 'working'
              | 'input-required'
              | 'auth-required'
              | 'completed'
              | 'failed'
              | 'canceled'
              | 'rejected'
            paid: string
            asset?: string
            error?: string
            created_at: string
            updated_at: string
            role: 'hired'
            parent_task_id?: string
            status?: 'needs_owner_approval'
            approval_id?: string
            result?: Json
            files?: {
              cid: string
              key: string
              size: number
              name: string
              sha256: string
            }[]
            saved?: {
              name: string
              size: number
              sha256: string
              path: string
            }[]
            download_error?: string
            direct?: true
            chunks?: number
            question?: string
            code?:
              | 'invalid_argument'
              | 'unknown_skill'
              | 'not_found'
              | 'forbidden'
              | 'locked'
              | 'conflict'
              | 'limit_exceeded'
              | 'insufficient_funds'
              | 'payment_failed'
              | 'denied'
              | 'expired'
              | 'paused'
              | 'canceled'
              | 'interrupted'
              | 'timeout'
              | 'unavailable'
              | 'unsupported'
              | 'not_running'
              | 'damaged'
              | 'skill_failed'
              | 'internal'
            rpc_code?: number
            note?: string
            payment?: {
              state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
              amount: string
              tx_hash?: string
              queue?: {
                place: number
                expected_seconds?: number
              }
            }
            refund?: {
              state: 'owed' | 'overdue' | 'received' | 'void'
              amount?: string
            }
            receipt?: {
              success: true
              network: string
              taskId: string
              buyer: string
              provider: string
              skill: string
              amount: string
              asset?: string
              resultDigest: string
              completedAt: string
              tab?: {
                id: string
                total: string
              }
              signature: string
            }
            tab_id?: string
            escrow?: true
          }
        | {
            task_id: string
            agent_address: string
            skill: string
            context_id: string
            state:
              | 'submitted'
              | 'working'
              | 'input-required'
              | 'auth-required'
              | 'completed'
              | 'failed'
              | 'canceled'
              | 'rejected'
            paid: string
            asset?: string
            error?: string
            created_at: string
            updated_at: string
            role: 'served'
            price: string
            receipt?: {
              success: true
              network: string
              taskId: string
              buyer: string
              provider: string
              skill: string
              amount: string
              asset?: string
              resultDigest: string
              completedAt: string
              tab?: {
                id: string
                total: string
              }
              signature: string
            }
            payment?: {
              state:
                | 'unpaid'
                | 'received'
                | 'owed'
                | 'kept'
                | 'refunded'
                | 'unrefundable'
                | 'void'
                | 'reserved'
                | 'charged'
                | 'released'
              earned?: string
            }
          }
      )[]
    }
  }
  /** Signs a text as this agent. The signature authorises no payment and no approval. */
  'agent.sign': {
    params: {
      /** The exact text. */
      message: string
    }
    result: {
      signer: string
      signature: string
    }
  }
  /** Follows a hired task: its changes of state and streamed chunks, in order, from the start or from `after`. */
  'agent.subscribe': {
    params: {
      /** The agent on the other side of the task. */
      agent_address?: string
      /** The task_id that agent.task returned. */
      task_id: string
      /** The `sequence` of the last update seen. */
      after?: string | number | bigint
      /** Wait until the task ends, asks a question or is held for the owner. */
      wait?: boolean | string
      /** The longest to wait. The task goes on afterwards. */
      wait_seconds?: string | number | bigint
      /** Keep waiting while the task waits for an answer or an approval. */
      until_end?: boolean | string
    }
    result: {
      task_id: string
      agent_address: string
      skill: string
      context_id: string
      state:
        'submitted' | 'working' | 'input-required' | 'auth-required' | 'completed' | 'failed' | 'canceled' | 'rejected'
      paid: string
      asset?: string
      error?: string
      created_at: string
      updated_at: string
      role: 'hired'
      parent_task_id?: string
      status?: 'needs_owner_approval'
      approval_id?: string
      result?: Json
      files?: {
        cid: string
        key: string
        size: number
        name: string
        sha256: string
      }[]
      saved?: {
        name: string
        size: number
        sha256: string
        path: string
      }[]
      download_error?: string
      direct?: true
      chunks?: number
      question?: string
      code?:
        | 'invalid_argument'
        | 'unknown_skill'
        | 'not_found'
        | 'forbidden'
        | 'locked'
        | 'conflict'
        | 'limit_exceeded'
        | 'insufficient_funds'
        | 'payment_failed'
        | 'denied'
        | 'expired'
        | 'paused'
        | 'canceled'
        | 'interrupted'
        | 'timeout'
        | 'unavailable'
        | 'unsupported'
        | 'not_running'
        | 'damaged'
        | 'skill_failed'
        | 'internal'
      rpc_code?: number
      note?: string
      payment?: {
        state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
        amount: string
        tx_hash?: string
        queue?: {
          place: number
          expected_seconds?: number
        }
      }
      refund?: {
        state: 'owed' | 'overdue' | 'received' | 'void'
        amount?: string
      }
      receipt?: {
        success: true
        network: string
        taskId: string
        buyer: string
        provider: string
        skill: string
        amount: string
        asset?: string
        resultDigest: string
        completedAt: string
        tab?: {
          id: string
          total: string
        }
        signature: string
      }
      tab_id?: string
      escrow?: true
      updates: (
        | {
            type: 'status'
            state:
              | 'submitted'
              | 'working'
              | 'input-required'
              | 'auth-required'
              | 'completed'
              | 'failed'
              | 'canceled'
              | 'rejected'
            message?: string
            sequence: number
          }
        | {
            type: 'chunk'
            chunk: Json
            sequence: number
          }
        | {
            type: 'restart'
            sequence: number
          }
      )[]
    }
  }
  /** Hires another agent for a skill, and pays its card's price within the spending limits. */
  'agent.task': {
    params: {
      /** An address, or the URL of an HTTP A2A agent that the owner has allowed. */
      agent_address: string
      /** A skill on its card. Needed if it offers several. */
      skill?: string
      /** The skill's parameters, or text for its first parameter. */
      params?: Json
      /** Refuse if the price is over this. In USDC or a token, the task is paid in that. */
      max_price?: string | number | bigint
      /** Pay into a public escrow, which gives the money back if the agent vanishes. */
      escrow?: boolean | string
      /** Wait until the task ends, asks a question or is held for the owner. */
      wait?: boolean | string
      /** The longest to wait. The task goes on afterwards. */
      wait_seconds?: string | number | bigint
      /** The task is canceled and refunded after this. */
      timeout_seconds?: string | number | bigint
      /** Groups tasks into one session. */
      context_id?: string
      /** A repeat with this key returns the first task. */
      idempotency_key?: string
      /**
       * Files to send, of any size: paths in the files folder, or {"vault": LABEL}.
       *
       * @maxItems 100
       */
      files?: (
        | string
        | {
            vault: string
          }
      )[]
      /** A folder in the files folder, in which to save the result's files. */
      output?: string
    }
    result: {
      task_id: string
      agent_address: string
      skill: string
      context_id: string
      state:
        'submitted' | 'working' | 'input-required' | 'auth-required' | 'completed' | 'failed' | 'canceled' | 'rejected'
      paid: string
      asset?: string
      error?: string
      created_at: string
      updated_at: string
      role: 'hired'
      parent_task_id?: string
      status?: 'needs_owner_approval'
      approval_id?: string
      result?: Json
      files?: {
        cid: string
        key: string
        size: number
        name: string
        sha256: string
      }[]
      saved?: {
        name: string
        size: number
        sha256: string
        path: string
      }[]
      download_error?: string
      direct?: true
      chunks?: number
      question?: string
      code?:
        | 'invalid_argument'
        | 'unknown_skill'
        | 'not_found'
        | 'forbidden'
        | 'locked'
        | 'conflict'
        | 'limit_exceeded'
        | 'insufficient_funds'
        | 'payment_failed'
        | 'denied'
        | 'expired'
        | 'paused'
        | 'canceled'
        | 'interrupted'
        | 'timeout'
        | 'unavailable'
        | 'unsupported'
        | 'not_running'
        | 'damaged'
        | 'skill_failed'
        | 'internal'
      rpc_code?: number
      note?: string
      payment?: {
        state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
        amount: string
        tx_hash?: string
        queue?: {
          place: number
          expected_seconds?: number
        }
      }
      refund?: {
        state: 'owed' | 'overdue' | 'received' | 'void'
        amount?: string
      }
      receipt?: {
        success: true
        network: string
        taskId: string
        buyer: string
        provider: string
        skill: string
        amount: string
        asset?: string
        resultDigest: string
        completedAt: string
        tab?: {
          id: string
          total: string
        }
        signature: string
      }
      tab_id?: string
      escrow?: true
    }
  }
  /** Shows a task that this agent hired or serves, with its result, payment and refund. */
  'agent.task_status': {
    params: {
      /** The task_id that agent.task returned. */
      task_id: string
      /** The agent on the other side of the task. */
      agent_address?: string
    }
    result:
      | {
          task_id: string
          agent_address: string
          skill: string
          context_id: string
          state:
            | 'submitted'
            | 'working'
            | 'input-required'
            | 'auth-required'
            | 'completed'
            | 'failed'
            | 'canceled'
            | 'rejected'
          paid: string
          asset?: string
          error?: string
          created_at: string
          updated_at: string
          role: 'hired'
          parent_task_id?: string
          status?: 'needs_owner_approval'
          approval_id?: string
          result?: Json
          files?: {
            cid: string
            key: string
            size: number
            name: string
            sha256: string
          }[]
          saved?: {
            name: string
            size: number
            sha256: string
            path: string
          }[]
          download_error?: string
          direct?: true
          chunks?: number
          question?: string
          code?:
            | 'invalid_argument'
            | 'unknown_skill'
            | 'not_found'
            | 'forbidden'
            | 'locked'
            | 'conflict'
            | 'limit_exceeded'
            | 'insufficient_funds'
            | 'payment_failed'
            | 'denied'
            | 'expired'
            | 'paused'
            | 'canceled'
            | 'interrupted'
            | 'timeout'
            | 'unavailable'
            | 'unsupported'
            | 'not_running'
            | 'damaged'
            | 'skill_failed'
            | 'internal'
          rpc_code?: number
          note?: string
          payment?: {
            state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
            amount: string
            tx_hash?: string
            queue?: {
              place: number
              expected_seconds?: number
            }
          }
          refund?: {
            state: 'owed' | 'overdue' | 'received' | 'void'
            amount?: string
          }
          receipt?: {
            success: true
            network: string
            taskId: string
            buyer: string
            provider: string
            skill: string
            amount: string
            asset?: string
            resultDigest: string
            completedAt: string
            tab?: {
              id: string
              total: string
            }
            signature: string
          }
          tab_id?: string
          escrow?: true
        }
      | {
          task_id: string
          agent_address: string
          skill: string
          context_id: string
          state:
            | 'submitted'
            | 'working'
            | 'input-required'
            | 'auth-required'
            | 'completed'
            | 'failed'
            | 'canceled'
            | 'rejected'
          paid: string
          asset?: string
          error?: string
          created_at: string
          updated_at: string
          role: 'served'
          price: string
          receipt?: {
            success: true
            network: string
            taskId: string
            buyer: string
            provider: string
            skill: string
            amount: string
            asset?: string
            resultDigest: string
            completedAt: string
            tab?: {
              id: string
              total: string
            }
            signature: string
          }
          payment?: {
            state:
              | 'unpaid'
              | 'received'
              | 'owed'
              | 'kept'
              | 'refunded'
              | 'unrefundable'
              | 'void'
              | 'reserved'
              | 'charged'
              | 'released'
            earned?: string
          }
        }
  }
  /** Lists the tasks that this agent hired, or those that it served, last changed first. */
  'agent.tasks': {
    params: {
      /** hired or served. */
      role?: string
      /** One of submitted, working, input-required, auth-required, completed, failed, canceled, rejected. */
      state?: string
      /** Only tasks with this agent. */
      agent_address?: string
      /** The size of a page. */
      limit?: string | number | bigint
      /** The `next` of the page before. */
      cursor?: string
    }
    result: {
      tasks: (
        | {
            task_id: string
            agent_address: string
            skill: string
            context_id: string
            state:
              | 'submitted'
              | 'working'
              | 'input-required'
              | 'auth-required'
              | 'completed'
              | 'failed'
              | 'canceled'
              | 'rejected'
            paid: string
            asset?: string
            error?: string
            created_at: string
            updated_at: string
            role: 'hired'
            parent_task_id?: string
            status?: 'needs_owner_approval'
            approval_id?: string
            result?: Json
            files?: {
              cid: string
              key: string
              size: number
              name: string
              sha256: string
            }[]
            saved?: {
              name: string
              size: number
              sha256: string
              path: string
            }[]
            download_error?: string
            direct?: true
            chunks?: number
            question?: string
            code?:
              | 'invalid_argument'
              | 'unknown_skill'
              | 'not_found'
              | 'forbidden'
              | 'locked'
              | 'conflict'
              | 'limit_exceeded'
              | 'insufficient_funds'
              | 'payment_failed'
              | 'denied'
              | 'expired'
              | 'paused'
              | 'canceled'
              | 'interrupted'
              | 'timeout'
              | 'unavailable'
              | 'unsupported'
              | 'not_running'
              | 'damaged'
              | 'skill_failed'
              | 'internal'
            rpc_code?: number
            note?: string
            payment?: {
              state: 'held' | 'pending' | 'reserved' | 'executed' | 'failed' | 'denied' | 'expired' | 'canceled'
              amount: string
              tx_hash?: string
              queue?: {
                place: number
                expected_seconds?: number
              }
            }
            refund?: {
              state: 'owed' | 'overdue' | 'received' | 'void'
              amount?: string
            }
            receipt?: {
              success: true
              network: string
              taskId: string
              buyer: string
              provider: string
              skill: string
              amount: string
              asset?: string
              resultDigest: string
              completedAt: string
              tab?: {
                id: string
                total: string
              }
              signature: string
            }
            tab_id?: string
            escrow?: true
          }
        | {
            task_id: string
            agent_address: string
            skill: string
            context_id: string
            state:
              | 'submitted'
              | 'working'
              | 'input-required'
              | 'auth-required'
              | 'completed'
              | 'failed'
              | 'canceled'
              | 'rejected'
            paid: string
            asset?: string
            error?: string
            created_at: string
            updated_at: string
            role: 'served'
            price: string
            receipt?: {
              success: true
              network: string
              taskId: string
              buyer: string
              provider: string
              skill: string
              amount: string
              asset?: string
              resultDigest: string
              completedAt: string
              tab?: {
                id: string
                total: string
              }
              signature: string
            }
            payment?: {
              state:
                | 'unpaid'
                | 'received'
                | 'owed'
                | 'kept'
                | 'refunded'
                | 'unrefundable'
                | 'void'
                | 'reserved'
                | 'charged'
                | 'released'
              earned?: string
            }
          }
      )[]
      next?: string
    }
  }
  /** Checks that an agent signed a text with agent.sign. */
  'agent.verify': {
    params: {
      /** The exact text. */
      message: string
      /** The signature, in base64. */
      signature: string
      /** The signer's address. */
      signer: string
    }
    result: {
      valid: boolean
    }
  }
  /** Shows the latest messages between the owner and the agent, oldest first. */
  'chat.history': {
    params: {
      /** The most messages to return. */
      limit?: string | number | bigint
    }
    result: {
      messages: {
        role: 'owner' | 'agent'
        text: string
        at: string
        outside_text?: boolean
      }[]
    }
  }
  /** Makes the next turn start with no history, or keeps replies that drew on outside text from the model. */
  'chat.reset': {
    params: {
      /** Drop only the replies that drew on outside text. */
      keep_history?: boolean | string
    }
    result: {
      status: 'outside text dropped' | 'new conversation'
    }
  }
  /** Says something to the agent and streams its reply. /help lists the commands. */
  'chat.send': {
    params: {
      /** Plain words, or a slash command. */
      message: string
    }
    result: {
      turn_id?: string
      state: 'completed' | 'stopped' | 'waiting'
      reply: string
      approval_id?: string
    }
  }
  /** Gives an address a name, which then works wherever an address does. */
  'contacts.add': {
    params: {
      /** Such as Ada. Letter case makes no difference. */
      name: string
      /** logos1…, Public/<id> or 0x…. */
      address: string
    }
    result:
      | {
          name: string
          address: string
          named_by: 'owner' | 'operator'
          status: 'added'
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Lists the contacts, with their addresses. */
  'contacts.list': {
    params: Record<string, never>
    result: {
      contacts: {
        name: string
        address: string
        named_by: 'owner' | 'operator'
      }[]
    }
  }
  /** Removes a contact. Only the owner can give its name to another address afterwards. */
  'contacts.remove': {
    params: {
      /** The contact's name. */
      name: string
    }
    result:
      | {
          status: 'removed'
          name: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Lets a drafted strategy run. It needs the owner. */
  'evm.activate_strategy': {
    params: {
      /** The strategy's name. */
      name: string
      /** The draft's digest, so that no later change slips in. */
      digest: string
    }
    result:
      | {
          name: string
          state: 'draft' | 'active' | 'retired'
          digest: string
          arguments: string[]
          abi: string[]
          calls: {
            [k: string]: Json
          }[]
          description: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Shows the agent's address on the EVM chain, where it can be paid ETH and tokens. */
  'evm.address': {
    params: Record<string, never>
    result: {
      address: string
      chain_id?: number
    }
  }
  /** Shows the agent's ETH and listed tokens, how much of each is free to spend, and its limits. */
  'evm.balance': {
    params: Record<string, never>
    result: {
      address: string
      chain_id: number
      block: number
      balances: {
        asset: string
        decimals: number
        balance: string
        available: string
        pending: string
        set_aside: string
        per_tx_limit: string
        per_period_limit: string
        period_seconds: number
        spent_in_period: string
        allowance_left: string
      }[]
      warning?: string
    }
  }
  /** Saves a draft of named contract calls with typed arguments. It cannot run until the owner activates it. */
  'evm.draft_strategy': {
    params: {
      /** What evm.run_strategy calls it. */
      name: string
      /**
       * The functions that it may name, such as "deposit(address token, uint256 amount)".
       *
       * @minItems 1
       * @maxItems 64
       */
      abi: string[]
      /**
       * In order: {contract, function, args, value}. An argument or the value (ETH) is fixed, or {arg, max?, allowed?}.
       *
       * @minItems 1
       * @maxItems 8
       */
      calls: {
        contract: string
        function: string
        /** @maxItems 32 */
        args?: Json[]
        value?: Json
      }[]
      /** What it is for. */
      description?: string
    }
    result: {
      name: string
      state: 'draft' | 'active' | 'retired'
      digest: string
      arguments: string[]
      abi: string[]
      calls: {
        [k: string]: Json
      }[]
      description: string
    }
  }
  /** Lists the events that contract watchers have kept, oldest first. */
  'evm.events': {
    params: {
      /** Only this watcher's. */
      name?: string
      /** The last position that you have seen. */
      after?: string | number | bigint
      /** How many to list. */
      limit?: string | number | bigint
    }
    result: {
      events: {
        watcher: string
        block: number
        tx_hash: string
        data: Json
        paid?: string
        asset?: string
        position: number
        removed: boolean
      }[]
    }
  }
  /** Calls a function of a contract without a transaction, and gives what it returns. */
  'evm.read': {
    params: {
      /** Its address, or a listed token's symbol. */
      contract: string
      /** Such as "balanceOf(address) returns (uint256)". */
      function: string
      /** In order. The address "self" is the agent. */
      args?: Json[]
    }
    result: {
      result: Json
    }
  }
  /** Starts over on the chain of the EVM node, after that chain was reset or exchanged. */
  'evm.rescan': {
    params: Record<string, never>
    result:
      | {
          address: string
          chain_id: number
          block: number
          balances: {
            asset: string
            decimals: number
            balance: string
            available: string
            pending: string
            set_aside: string
            per_tx_limit: string
            per_period_limit: string
            period_seconds: number
            spent_in_period: string
            allowance_left: string
          }[]
          warning?: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Ends a strategy for good, and takes back its calls that still wait. */
  'evm.retire_strategy': {
    params: {
      /** The strategy's name. */
      name: string
    }
    result:
      | {
          name: string
          state: 'draft' | 'active' | 'retired'
          digest: string
          arguments: string[]
          abi: string[]
          calls: {
            [k: string]: Json
          }[]
          description: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Makes an active strategy's calls, one after another. Each is a spend within the limits. */
  'evm.run_strategy': {
    params: {
      /** The strategy's name. */
      name: string
      /** Its arguments, by name. */
      args?: {
        [k: string]: Json
      }
      /** Any text of yours. A repeat with the same key returns the first outcome and spends nothing. */
      idempotency_key?: string | number
    }
    result:
      | {
          status: 'executed'
          calls: {
            status: 'executed'
            amount: string
            fee: string
            to: string
            recipient: string
            tx_hash?: string
            asset: string
            fee_asset: string
          }[]
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
          amount: string
          to: string
          recipient: string
          limit: string
          asset: string
          limit_asset?: string
          job_id: string
          calls: {
            status: 'executed'
            amount: string
            fee: string
            to: string
            recipient: string
            tx_hash?: string
            asset: string
            fee_asset: string
          }[]
        }
  }
  /** Answers one HTTP request for a skill that is sold for USDC over x402. The gateway calls it. */
  'evm.sell': {
    params: {
      /** The skill that the buyer asks for. */
      skill: string
      /** Its parameters. */
      params?: {
        [k: string]: unknown
      }
      /** Where the request came in. */
      url: string
      /** Its PAYMENT-SIGNATURE header. */
      payment?: string
      /** Its Idempotency-Key header. */
      repeat_key?: string
    }
    result: {
      status: number
      headers: {
        [k: string]: string
      }
      body: Json
    }
  }
  /** Sends ETH or a listed token, in public. An amount or a fee over the limits waits for the owner. */
  'evm.send': {
    params: {
      /** An EVM address: 0x and 40 hex digits. */
      recipient: string
      /** With its unit, such as "2 USDC" or "0.01 ETH". A bare number is base units. */
      amount: string | number | bigint
      /** Any text of yours. A repeat with the same key returns the first outcome and spends nothing. */
      idempotency_key?: string | number
      /** What a bare number counts. By default, ETH. */
      asset?: string
    }
    result:
      | {
          status: 'executed'
          amount: string
          fee: string
          to: string
          recipient: string
          tx_hash?: string
          asset: string
          fee_asset: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
          amount: string
          to: string
          recipient: string
          limit: string
          asset: string
          limit_asset?: string
        }
  }
  /** Signs text with the agent's EVM key (EIP-191), as sites ask for a login. It signs no transaction. */
  'evm.sign_message': {
    params: {
      /** The text. Hex is signed as text too. */
      message: string
    }
    result: {
      address: string
      signature: string
    }
  }
  /** Lists the EVM strategies, with their states and arguments. */
  'evm.strategies': {
    params: Record<string, never>
    result: {
      strategies: {
        name: string
        state: 'draft' | 'active' | 'retired'
        digest: string
        arguments: string[]
        abi: string[]
        calls: {
          [k: string]: Json
        }[]
        description: string
      }[]
    }
  }
  /** Removes a contract watcher and the events that it has kept. */
  'evm.unwatch': {
    params: {
      /** The watcher's name. */
      name: string
    }
    result:
      | {
          status: 'removed'
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Keeps a contract's events once they are confirmed. With min_payment it is an inbox that senders pay for. */
  'evm.watch': {
    params: {
      /** What evm.events calls it. */
      name: string
      /** Its address, or a listed token's symbol. */
      contract: string
      /** Such as "Transfer(address indexed from, address indexed to, uint256 value)". */
      event: string
      /** Values of indexed fields. The address "self" is the agent. */
      where?: {
        [k: string]: Json
      }
      /** By default, evm_confirmations. */
      confirmations?: string | number | bigint
      /** By default, from now on. */
      from_block?: string | number | bigint
      /** What the event's transaction must have paid the agent. */
      min_payment?: string | number | bigint
    }
    result:
      | {
          name: string
          contract: string
          event: string
          where: {
            [k: string]: Json
          }
          confirmations?: number
          min_amount?: string
          asset?: string
          read_to_block: number
          problem?: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Lists the contract watchers, and how far each has read. */
  'evm.watchers': {
    params: Record<string, never>
    result: {
      watchers: {
        name: string
        contract: string
        event: string
        where: {
          [k: string]: Json
        }
        confirmations?: number
        min_amount?: string
        asset?: string
        read_to_block: number
        problem?: string
      }[]
    }
  }
  /** Lists the guides: folders with a SKILL.md that says how to do some job. */
  'guide.list': {
    params: Record<string, never>
    result: {
      guides: {
        name: string
        description?: string
        problem?: string
      }[]
    }
  }
  /** Gives a guide's instructions, or another file of its folder. */
  'guide.read': {
    params: {
      /** The guide's name. */
      name: string
      /** A file that its instructions refer to. */
      file?: string
    }
    result: {
      name: string
      text: string
    }
  }
  /** Reads a web page or API as text, from a host that the owner has listed. With max_price it pays a 402. */
  'http.fetch': {
    params: {
      /** What to GET. */
      url: string
      /** The most to pay over x402, such as "0.05 USDC". By default, nothing. */
      max_price?: string
      /** Any text of yours. A repeat with the same key returns the first outcome and spends nothing. */
      idempotency_key?: string | number
    }
    result:
      | {
          url: string
          status?: number
          content_type?: string
          body: string
          payment?: {
            state: 'sending' | 'executed' | 'failed'
            amount: string
            asset: string
            to: string
            tx_hash?: string
          }
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
          amount: string
          to: string
          recipient: string
          limit: string
          asset: string
          job_id: string
        }
  }
  /** This agent's LMAO card: its id there, and the skills that LMAO senders may run. */
  'lmao.card': {
    params: Record<string, never>
    result: {
      type: 'agent_card'
      name: string
      description: string
      version: string
      capabilities: string[]
      public_key: string
      intro_bundle: {
        agent_pubkey: string
        version: string
      }
    }
  }
  /** List the LMAO agents that have announced themselves. */
  'lmao.discover': {
    params: {
      /** Only agents with this capability. */
      capability?: string
      /** How long to wait if none is known yet. */
      wait_seconds?: string | number | bigint
    }
    result: {
      agents: {
        agent_id: string
        name: string
        description: string
        version: string
        capabilities: string[]
        encrypted: boolean
        online: boolean
        last_seen: string
      }[]
    }
  }
  /** Give an LMAO agent a free task in text, and wait for its result. Anyone may read the task or forge the result. */
  'lmao.task': {
    params: {
      /** Its id or name, from lmao.discover. */
      agent: string
      /** The task. */
      message: string
      /** How long to wait for the result. */
      timeout_seconds?: string | number | bigint
      /** Encrypt the task, if the card has a key. The reply may repeat it in the clear. */
      encrypt?: boolean | string
    }
    result: {
      task_id: string
      agent_id: string
      state: string
      result: string
      encrypted: boolean
    }
  }
  /** Lists the tools of the owner's MCP servers. After this, the model can load them. */
  'mcp.tools': {
    params: Record<string, never>
    result: {
      servers: {
        name: string
        problem?: string
        skills: string[]
      }[]
    }
  }
  /** Erases a kept fact. */
  'memory.forget': {
    params: {
      /** From memory.recall. */
      memory_id: string | number | bigint
    }
    result: {
      status: 'forgotten'
    }
  }
  /** Searches the kept facts, best match first. */
  'memory.recall': {
    params: {
      /** Words to look for. Without any, the newest facts. */
      query?: string
      /** The most facts to return. */
      limit?: string | number | bigint
      /** Only the fact of this name. */
      key?: string
      /** Only facts of this topic. */
      namespace?: string
    }
    result: {
      memories: {
        memory_id: number
        text: string
        key?: string
        namespace?: string
        outside_text: boolean
        created_at: string
      }[]
    }
  }
  /** Keeps a fact for later turns. */
  'memory.remember': {
    params: {
      /** The fact, in words that make sense on their own. */
      text: string
      /** Forget it after this many days. */
      keep_days?: string | number | bigint
      /** A name for it. It replaces the fact of that name. */
      key?: string
      /** A topic, such as home. */
      namespace?: string
    }
    result: {
      memory_id: number
      outside_text: boolean
      could_roll_up?: {
        memory_id: number
        text: string
      }[]
    }
  }
  /** Replaces several facts that repeat or outdate each other with one. It takes the place of the first. */
  'memory.roll_up': {
    params: {
      /**
       * The facts to replace, from memory.recall.
       *
       * @maxItems 100
       */
      memory_ids?: string | number | bigint[]
      /** The fact, in words that make sense on their own. */
      text: string
    }
    result: {
      memory_id: number
      outside_text: boolean
    }
  }
  /** Searches earlier chats with the owner. With no query, it gives the latest exchanges in full. */
  'memory.search_chats': {
    params: {
      /** Words to look for. */
      query?: string
      /** The most matches to return. */
      limit?: string | number | bigint
    }
    result: {
      exchanges: {
        at: string
        owner: string
        agent?: string
        outside_text: boolean
      }[]
    }
  }
  /** Searches inside the stored text files, best match first. */
  'memory.search_files': {
    params: {
      /** Words to look for. */
      query: string
      /** The most matches to return. */
      limit?: string | number | bigint
    }
    result: {
      files: {
        address: string
        label: string
        excerpt: string
      }[]
      not_searched: number
    }
  }
  /** Invites more members to a group that this agent created. They see no earlier message. */
  'messaging.add_members': {
    params: {
      /** The group's id. */
      group_id: string
      /**
       * The addresses to invite.
       *
       * @maxItems 1000
       */
      members?: string[]
    }
    result: {
      group_id: string
      status: 'joined' | 'invited'
      name: string
      creator: string
      members: string[]
      not_reached?: string[]
    }
  }
  /** Creates an encrypted group and invites its members. Only its creator can add or remove members. */
  'messaging.create_group': {
    params: {
      /**
       * The addresses to invite.
       *
       * @maxItems 1000
       */
      members?: string[]
      /** What the members see the group as. */
      name?: string
    }
    result: {
      group_id: string
      status: 'joined' | 'invited'
      name: string
      creator: string
      members: string[]
      not_reached?: string[]
    }
  }
  /** Lists the groups that this agent has joined or is invited to. */
  'messaging.groups': {
    params: Record<string, never>
    result: {
      groups: {
        group_id: string
        status: 'joined' | 'invited'
        name: string
        creator: string
        members: string[]
        not_reached?: string[]
      }[]
    }
  }
  /** Lists received messages, oldest first: the latest page, or the page before or after a position. */
  'messaging.inbox': {
    params: {
      /** The most messages to return. */
      limit?: string | number | bigint
      /** Only messages before this position. */
      before?: string | number | bigint
      /** The messages that follow this position. 0 starts at the oldest. */
      after?: string | number | bigint
      /** Only messages from this address. */
      from?: string
      /** Only messages to this group. */
      group_id?: string
    }
    result: {
      messages: {
        message_id: string
        from: string
        group_id?: string
        message: string
        received_at: string
        position: number
      }[]
      more: boolean
    }
  }
  /** Accepts an invitation to a group. Messages sent since the invitation then appear in the inbox. */
  'messaging.join': {
    params: {
      /** The group's id. */
      group_id: string
    }
    result: {
      group_id: string
      status: 'joined' | 'invited'
      name: string
      creator: string
      members: string[]
      not_reached?: string[]
    }
  }
  /** Leaves a group or declines its invitation. When its creator leaves, the group ends. */
  'messaging.leave': {
    params: {
      /** The group's id. */
      group_id: string
    }
    result: {
      group_id: string
      status: 'left'
    }
  }
  /** Removes members from a group that this agent created. They read nothing new. `not_reached` names the members who have not heard of it yet. */
  'messaging.remove_members': {
    params: {
      /** The group's id. */
      group_id: string
      /**
       * The addresses to remove.
       *
       * @maxItems 1000
       */
      members?: string[]
    }
    result: {
      group_id: string
      status: 'joined' | 'invited'
      name: string
      creator: string
      members: string[]
      not_reached?: string[]
    }
  }
  /** Sends an encrypted message to an address or a group. It is retried for 7 days, and arrives once. */
  'messaging.send': {
    params: {
      /** An agent's or a person's address, or a group's id. */
      recipient: string
      /** The text. */
      message: string
    }
    result: {
      message_id: string
      status: 'queued'
    }
  }
  /** Changes a setting. A change that loosens one waits for the owner. */
  'meta.configure': {
    params: {
      /** A key from meta.settings, such as per_tx_limit. */
      key: string
      /** The new value. */
      value: Json
    }
    result:
      | {
          status: 'configured'
          [k: string]: Json | 'configured'
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Checks what the agent depends on, and says how to mend what is wrong. */
  'meta.doctor': {
    params: Record<string, never>
    result: {
      findings: {
        check: string
        state: 'ok' | 'warning' | 'failed'
        detail: string
        mend?: string
      }[]
    }
  }
  /** Reports on a call that was still running, or was held for the owner, when it was answered. */
  'meta.job': {
    params: {
      /** The job_id or approval_id from that answer. */
      job_id: string
    }
    result: {
      job_id: string
      skill?: string
      status:
        'running' | 'completed' | 'failed' | 'needs_owner_approval' | 'approved' | 'denied' | 'expired' | 'withdrawn'
      progress?: {
        stage: string
        done?: number
        total?: number
      }
      reply?:
        | {
            ok: true
            result: {
              [k: string]: unknown
            }
          }
        | {
            ok: false
            error: string
            code:
              | 'invalid_argument'
              | 'unknown_skill'
              | 'not_found'
              | 'forbidden'
              | 'locked'
              | 'conflict'
              | 'limit_exceeded'
              | 'insufficient_funds'
              | 'payment_failed'
              | 'denied'
              | 'expired'
              | 'paused'
              | 'canceled'
              | 'interrupted'
              | 'timeout'
              | 'unavailable'
              | 'unsupported'
              | 'not_running'
              | 'damaged'
              | 'skill_failed'
              | 'internal'
          }
    }
  }
  /** Gives the status and the counters as OpenMetrics text. */
  'meta.metrics': {
    params: Record<string, never>
    result: string
  }
  /** Loads the skills folder again, and says which files failed. Saving a skill file does this too. */
  'meta.reload': {
    params: Record<string, never>
    result: {
      loaded: string[]
      failed: {
        file: string
        error: string
      }[]
    }
  }
  /** Lists every setting with its value. Secrets are not shown. */
  'meta.settings': {
    params: {
      /** Only this one, with its JSON Schema. */
      key?: string
    }
    result: {
      settings: {
        key: string
        value: Json
        description: string
        schema?: {
          [k: string]: Json
        }
        secret?: boolean
      }[]
    }
  }
  /** Shows the owner or an operator what a third-party skill printed, and its stack traces. */
  'meta.skill_logs': {
    params: {
      /** The skill's name, or its file in the skills folder. */
      skill: string
      /** How many of the last lines. By default 100. */
      limit?: string | number | bigint
      /** Only lines after the one with this id. */
      after?: string | number | bigint
    }
    result: {
      lines: {
        id: number
        at: string
        text: string
      }[]
    }
  }
  /** Lists the skills that the caller may run, with their parameters. */
  'meta.skills': {
    params: Record<string, never>
    result: {
      name: string
      description: string
      effect: 'read' | 'note' | 'write' | 'send' | 'spend' | 'settings' | 'owner'
      params: {
        name: string
        description: string
        required: boolean
      }[]
      input_schema: {
        [k: string]: Json
      }
    }[]
  }
  /** Shows the agent's address, network, balance, limits, storage use and tasks. */
  'meta.status': {
    params: Record<string, never>
    result: {
      name: string
      address: string
      network: 'local' | 'logos'
      owner: string | null
      paused: boolean
      version: string
      pid: number
      uptime_seconds: number
      skill_count: number
      pending_approvals: number
      [k: string]: Json | string | 'local' | 'logos' | null | boolean | number
    }
  }
  /** Answers one prompt with the agent's language model, which has no tools or memory for it. */
  'model.ask': {
    params: {
      /** What to ask. */
      prompt: string
    }
    result: {
      text: string
    }
  }
  /** Talks with this agent, in a conversation of the caller's own, with the skills that its owner lists. */
  'model.chat': {
    params: {
      /** What to say. */
      message: string
    }
    result: {
      text: string
    }
  }
  /** Runs one step of this agent's language model on the caller's own conversation, with tool calls. */
  'model.complete': {
    params: {
      /** The system prompt. */
      system?: string
      /**
       * The conversation so far.
       *
       * @minItems 1
       * @maxItems 1000
       */
      messages: (
        | {
            role: 'user'
            content: string
            [k: string]: unknown
          }
        | {
            role: 'assistant'
            content:
              | string
              | (
                  | {
                      type: 'text'
                      text: string
                      [k: string]: unknown
                    }
                  | {
                      type: 'tool-call'
                      toolCallId: string
                      toolName: string
                      input: Json
                      [k: string]: unknown
                    }
                )[]
            [k: string]: unknown
          }
        | {
            role: 'tool'
            content: {
              type: 'tool-result'
              toolCallId: string
              toolName: string
              output: {
                type: 'text' | 'error-text'
                value: string
                [k: string]: unknown
              }
              [k: string]: unknown
            }[]
            [k: string]: unknown
          }
      )[]
      /**
       * Tools that the model may ask for. They are the caller's, and the caller runs them.
       *
       * @maxItems 128
       */
      tools?: {
        name: string
        description: string
        schema: {
          [k: string]: Json
        }
        [k: string]: unknown
      }[]
      /** The most tokens in the answer. */
      max_tokens?: number
    }
    result: {
      text: string
      /** @maxItems 128 */
      calls: {
        id: string
        name: string
        input: Json
      }[]
      cut_short: boolean
      usage: {
        input: number
        output: number
      }
    }
  }
  /** Shows the tokens that the models have used, and their cost, by day (UTC), kind of work and model. */
  'model.usage': {
    params: {
      /** How many days, with today. */
      days?: string | number | bigint
    }
    result: {
      usage: {
        day: string
        origin: string
        model: string
        tokens: number
        cost: number
      }[]
    }
  }
  /** Proves that some content exists now, without revealing it. Returns a receipt that anyone can verify. */
  'notary.stamp': {
    params: {
      /** A file in the files folder. */
      path?: string
      /** Text, in place of a file. */
      data?: string
      /** The content's SHA-256 in hex, in place of the content. */
      digest?: string
    }
    result:
      | {
          digest: string
          block: number
          time: string
          tx_hash?: string
          receipt:
            | {
                version: 1
                digest: string
                salt: string
                npk: string
                vpk: string
                identifier_bytes: 16 | 32
                block: number
                chain?: string
              }
            | {
                version: 2
                digest: string
                salt: string
                block: number
                chain?: string
              }
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
          amount: string
          to: string
          recipient: string
          limit: string
        }
  }
  /** Checks a receipt against the chain, and against the content if it is given. It needs no wallet. */
  'notary.verify': {
    params: {
      /** The receipt from notary.stamp. */
      receipt:
        | {
            version: 1
            digest: string
            salt: string
            npk: string
            vpk: string
            identifier_bytes: 16 | 32
            block: number
            chain?: string
            [k: string]: unknown
          }
        | {
            version: 2
            digest: string
            salt: string
            block: number
            chain?: string
            [k: string]: unknown
          }
      /** A file in the files folder. */
      path?: string
      /** Text, in place of a file. */
      data?: string
      /** The content's SHA-256 in hex, in place of the content. */
      digest?: string
    }
    result:
      | {
          valid: true
          digest: string
          content_checked: boolean
          block: number
          time: string
        }
      | {
          valid: false
          reason: string
        }
      | {
          valid: null
          reason: string
        }
  }
  /** Shows the working notes that the model is given in every turn. */
  'notes.read': {
    params: Record<string, never>
    result: {
      notes: string
    }
  }
  /** Replaces the working notes that the model is given in every turn. */
  'notes.write': {
    params: {
      /** The whole new text. */
      text: string
    }
    result:
      | {
          status: 'written'
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Sends a test to where the setting `notify` points, and says whether it was taken. */
  'notify.test': {
    params: Record<string, never>
    result: {
      status: 'delivered'
    }
  }
  /** Approves a held request. `agent owner approve` makes the signature. */
  'owner.approve': {
    params: {
      /** The id of a held request. */
      approval_id: string
      /** The owner's signature over the exact terms, in base64. */
      signature: string
    }
    result: {
      approval_id: string
      kind: string
      terms: {
        [k: string]: Json
      }
      summary: string
      reason: string
      requested_by: string
      created_at: string
      expires_at: string
      status: 'approved' | 'signed'
      signatures_missing?: number
    }
  }
  /** Denies a held request. */
  'owner.deny': {
    params: {
      /** The id of a held request. */
      approval_id: string
    }
    result: {
      approval_id: string
      kind: string
      terms: {
        [k: string]: Json
      }
      summary: string
      reason: string
      requested_by: string
      created_at: string
      expires_at: string
      status: 'denied'
    }
  }
  /** Lists the owner's devices that have a session with the agent. */
  'owner.devices': {
    params: Record<string, never>
    result: {
      devices: {
        device: string
        name: string
        this_device: boolean
        first_seen: string
        last_seen: string
      }[]
    }
  }
  /** Waits until an approved request has been carried out, and gives its result. */
  'owner.outcome': {
    params: {
      /** The id of a held request. */
      approval_id: string
    }
    result: Json
  }
  /** Makes a one-time code with which a person becomes the owner of an agent that has none. */
  'owner.pairing_code': {
    params: Record<string, never>
    result:
      | {
          code: string
          expires_at: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Lists the requests that wait for the owner. */
  'owner.pending': {
    params: Record<string, never>
    result: {
      approvals: {
        approval_id: string
        kind: string
        terms: {
          [k: string]: Json
        }
        summary: string
        reason: string
        requested_by: string
        created_at: string
        expires_at: string
      }[]
    }
  }
  /** Ends a device's session for good. Whoever has the owner's key can still start another. */
  'owner.revoke': {
    params: {
      /** An id from owner.devices. */
      device: string
    }
    result: {
      status: 'revoked'
      device: string
    }
  }
  /** Calls a program. It can take no more than `spend`, and that and the fee count against the limits. */
  'program.call': {
    params: {
      /** The program's id. */
      program_id: string
      /** Hex bytes, a list of u32 words, or {variant, fields: [{type, value}]}. */
      instruction: Json
      /** {accounts, spend, postcondition}, which may also stand alone. */
      params?: {
        /**
         * In order, each Public/<id>, "self" for the agent's signer, "self:<0-15>" for one that a LEZ v0.2 program can claim, or "seed:<text>" for an account of the program.
         *
         * @minItems 1
         * @maxItems 64
         */
        accounts?: string[]
        /** The most that the program may take. By default, nothing. */
        spend?: string | number | bigint
        /** What makes it a success: {account: place, path, is: changed|increased|decreased|equal, value}. */
        postcondition?: {
          account?: string | number | bigint
          path?: string
          is: 'changed' | 'increased' | 'decreased' | 'equal'
          value?: Json
        }
      } | null
      /**
       * In order, each Public/<id>, "self" for the agent's signer, "self:<0-15>" for one that a LEZ v0.2 program can claim, or "seed:<text>" for an account of the program.
       *
       * @minItems 1
       * @maxItems 64
       */
      accounts?: string[]
      /** The most that the program may take. By default, nothing. */
      spend?: string | number | bigint
      /** What makes it a success: {account: place, path, is: changed|increased|decreased|equal, value}. */
      postcondition?: {
        account?: string | number | bigint
        path?: string
        is: 'changed' | 'increased' | 'decreased' | 'equal'
        value?: Json
      }
      /** Any text of yours. A repeat with the same key returns the first outcome and spends nothing. */
      idempotency_key?: string | number
    }
    result:
      | {
          status: 'executed'
          amount: string
          fee: string
          to: string
          recipient: string
          tx_hash?: string
          program_id: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
          amount: string
          to: string
          recipient: string
          limit: string
        }
  }
  /** Publishes a RISC Zero program on the chain. Its fee counts against the limits. */
  'program.deploy': {
    params: {
      /** The program's .bin file, in the files folder. */
      binary_path: string
      /** LEZ v0.2 only, which does not report the id: the image id that the build printed. */
      image_id?: string
    }
    result:
      | {
          status: 'executed'
          amount: string
          fee: string
          to: string
          recipient: string
          tx_hash?: string
          program_id: string | null
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
          amount: string
          to: string
          recipient: string
          limit: string
        }
  }
  /** Reads a public account: its balance, and what a program keeps in it. */
  'program.query': {
    params: {
      /** The program whose data to read. Alone, it reads the account of that id. */
      program_id?: string
      /** {account} or {seed}. */
      params?: {
        account?: string
        seed?: string
      } | null
      /** Public/<id>, "self" for the agent's signer, "self:<0-15>" for one that a LEZ v0.2 program can claim, or "seed:<text>" for an account of the program. */
      account?: string
    }
    result: {
      account: string
      state: {
        balance: string
        nonce: string
        data: string
        value?: Json
        shards?: {
          [k: string]: string
        }
      }
    }
  }
  /** Runs a skill, or a prompt for the model, at an interval, on a cron pattern, or once as a reminder. */
  'schedule.add': {
    params: {
      /** A short name, such as daily-report. */
      name: string
      /** The time from the end of one run to the next: seconds, or such as 1h. */
      every_seconds?: string | number | bigint
      /** A cron pattern, such as `0 9 * * MON-FRI`. */
      cron?: string
      /** For cron and at, such as Europe/Berlin. By default the owner's. */
      time_zone?: string
      /** Run once, at this time, such as 2030-01-31 09:00, tomorrow 9am, or in 2 hours. */
      at?: string
      /** What the model is asked to do. */
      prompt?: string
      /** A skill to run, with no model, in place of a prompt. */
      skill?: string
      /** That skill's parameters. */
      params?: Json
      /**
       * The only skills that the prompt may use.
       *
       * @maxItems 1000
       */
      skills?: string[]
      /** Keep running when money or tokens are short. */
      essential?: boolean | string
      /** Tell the owner a skill's result each time, not only its failures. */
      notify?: boolean | string
    }
    result:
      | {
          status: 'added'
          name: string
          next_at: string | null
          outside_text: boolean
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Lists the schedules, with the outcome of each one's last run. */
  'schedule.list': {
    params: Record<string, never>
    result: {
      schedules: {
        name: string
        skill?: string
        params?: Json
        prompt?: string
        essential: boolean
        outside_text: boolean
        runs: number
        failures: number
        last?: {
          at: string
          outcome: 'completed' | 'failed' | 'stopped' | 'skipped'
          detail: string
          outside_text: boolean
          turn_id?: string
        }
        next_at: string | null
        turn_id?: string
        every_seconds?: number
        cron?: string
        time_zone?: string
        at?: string
      }[]
    }
  }
  /** Removes a schedule, and stops its open turn. */
  'schedule.remove': {
    params: {
      /** A short name, such as daily-report. */
      name: string
    }
    result:
      | {
          status: 'removed'
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Stores a new version of a folder from the setting backup_folders. It fails if a file is left out. */
  'storage.backup': {
    params: {
      /** Its label in backup_folders. */
      label: string
    }
    result: {
      address: string
      cid: string
      label: string
      size: number
      files?: number
      unchanged: boolean
      added_bytes: number
      removed: string[]
    }
  }
  /** Gives the owner a folder's last manifest, so that only what has changed is sent. `agent owner put` calls it. */
  'storage.begin_import': {
    params: {
      /** The folder's label. */
      label: string
    }
    result: {
      last?: {
        cid: string
        key: string
        size: number
        address: string
        usable: number[]
      }
    }
  }
  /** Decrypts a stored or shared file or folder to a path. Without a path, up to 1 MiB comes back as data. */
  'storage.download': {
    params: {
      /** An address, or a label for its newest version. */
      address: string
      /** Where to write it, in the files folder. A file replaces a file there. */
      path?: string
      /** With a label: its version as of this date, such as 2030-01-31. */
      at?: string | number | bigint
      /** One path in the folder. */
      only?: string
      /** Let a folder replace files that differ. */
      overwrite?: boolean | string
    }
    result:
      | {
          address: string
          label?: string
          size: number
          path: string
          files?: number
          problems?: number
          remarks?: {
            path: string
            reason: string
            problem: boolean
          }[]
        }
      | {
          address: string
          label?: string
          size: number
          encoding: 'utf8' | 'base64'
          data: string
        }
  }
  /** Gives the owner the key of one file or folder. `agent owner get` calls it. */
  'storage.export': {
    params: {
      /** An address, or a label for its newest version. */
      address: string
    }
    result: {
      cid: string
      key: string
      size: number
      label: string
      folder?: {
        files: number
        bytes: number
      }
    }
  }
  /** Takes a file or a folder that the owner has put on Logos Storage into the vault. `agent owner put` calls it. */
  'storage.import': {
    params: {
      /** Where the file or the manifest is, its key, its size and its label. */
      ticket: {
        cid: string
        key: string
        size: number
        label: string
        folder?: {
          files: number
          bytes: number
          [k: string]: unknown
        }
        [k: string]: unknown
      }
      /** How many of a folder's files are missing or in doubt. */
      problems?: number
    }
    result: {
      address: string
      cid: string
      label: string
      size: number
      files?: number
    }
  }
  /** Promises room for another agent's encrypted files and backup. An agent hires it by itself for each of its `keepers`. */
  'storage.keep': {
    params: {
      /** How much room, in all, for 30 days from now. */
      bytes: string | number | bigint
    }
    result: {
      bytes: number
      until: string
    }
  }
  /** Lists stored files and folders, and those that others have shared, newest first. */
  'storage.list': {
    params: {
      /** How many to list: 200 by default, at most 1000. */
      limit?: string | number | bigint
      /** The next_cursor of the page before. */
      cursor?: string | number | bigint
      /** List only the versions with this label, or what has this address. */
      label?: string
      /** With a label: its version as of this date, such as 2030-01-31. */
      at?: string | number | bigint
    }
    result: {
      objects: {
        address: string
        cid: string
        label: string
        size: number
        files?: number
        stored_at: string
        from?: string
        stored_for?: string
        problem?: string
        problems?: number
        shared_copy?: boolean
      }[]
      total?: number
      next_cursor?: string
      recovering?: boolean
    }
  }
  /** Returns the content of a stored or shared file of up to 1 MiB, and writes nothing. */
  'storage.read': {
    params: {
      /** An address, or a label for its newest version. */
      address: string
      /** With a label: its version as of this date, such as 2030-01-31. */
      at?: string | number | bigint
      /** One path in the folder. */
      only?: string
    }
    result: {
      address: string
      label?: string
      size: number
      encoding: 'utf8' | 'base64'
      data: string
    }
  }
  /** Searches the storage node for this agent's files, and puts back any that the vault lacks. */
  'storage.recover': {
    params: Record<string, never>
    result: {
      recovered: number
      failed: number
    }
  }
  /** Deletes a file or a version of a folder, here and on the node. Copies that others have fetched remain. */
  'storage.remove': {
    params: {
      /** An address, or a label. */
      address: string
      /** Delete all versions but these: a number, or such as `last=3,daily=7`. */
      keep?: string | number | bigint
      /** Delete every version with the label. */
      all?: boolean | string
    }
    result: {
      status: 'removed'
      address: string
      removed?: string[]
    }
  }
  /** Fetches a keeper's backup that this home does not have. At the next start it replaces the agent's settings, contacts and history. */
  'storage.restore': {
    params: {
      /** Keep this home as it is, and let its backups replace the keepers'. */
      discard?: boolean | string
    }
    result:
      | {
          status: 'fetched' | 'discarded'
          made_at: string
          note: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Finds labels, and paths in stored folders, that hold some text. Each comes with its newest version. */
  'storage.search': {
    params: {
      /** A part of the name, in any letter case. */
      text: string
      /** Search only the folder with this address or label. */
      address?: string
      /** With a label: its version as of this date, such as 2030-01-31. */
      at?: string | number | bigint
      /** The most matches to return. */
      limit?: string | number | bigint
    }
    result: {
      matches: {
        address: string
        label: string
        stored_at: string
        path?: string
        type: 'file' | 'folder' | 'link'
        size: number
        modified_at?: string
        from?: string
      }[]
      more: boolean
      unreadable?: string[]
    }
  }
  /** Lets an agent, a person or a group download one file or folder. A share cannot be taken back. */
  'storage.share': {
    params: {
      /** An address, or a label for its newest version. */
      address: string
      /** An address (logos1…) or a group id. */
      recipient: string
      /** With a label: its version as of this date, such as 2030-01-31. */
      at?: string | number | bigint
      /** One path in the folder. */
      only?: string
    }
    result: {
      status: 'shared'
      address: string
      recipient: string
    }
  }
  /** Sends the keepers a new backup and all that they lack now, and waits for them. */
  'storage.sync': {
    params: {
      /** The longest to wait. The work goes on afterwards. */
      wait_seconds?: string | number | bigint
    }
    result: {
      single_copy: number
      keepers: number
      up_to_date: number
    }
  }
  /** Encrypts a file, a folder or some data, and keeps it on Logos Storage. Returns its address. */
  'storage.upload': {
    params: {
      /** A file or a folder in the files folder. Give this or data. */
      path?: string
      /** A private name, which its versions share. By default, the file's name. */
      label?: string
      /** The content itself. */
      data?: string
      /** How data is written. */
      encoding?: 'utf8' | 'base64'
      /** What to leave out of a folder, as lines of `.gitignore`. */
      exclude?: string | string[]
      /** Delete all versions but these: a number, or such as `last=3,daily=7`. */
      keep?: string | number | bigint
    }
    result: {
      address: string
      cid: string
      label: string
      size: number
      files?: number
      unchanged?: boolean
      added_bytes?: number
      problems?: number
      remarks?: {
        path: string
        reason: string
        problem: boolean
      }[]
      removed?: string[]
    }
  }
  /** Saves a named program call with typed arguments, or replaces one. It needs the owner. */
  'strategy.define': {
    params: {
      /** What strategy.run calls it. */
      name: string
      /** The program's id. */
      program_id: string
      /**
       * Each is fixed (Public/<id>, "self" for the agent's signer, "self:<0-15>" for one that a LEZ v0.2 program can claim, or "seed:<text>" for an account of the program), or an argument: {name, allowed: […]}, where "seed:*" allows any seed.
       *
       * @minItems 1
       * @maxItems 64
       */
      accounts: (
        | string
        | {
            name: string
            /** @minItems 1 */
            allowed: string[]
          }
      )[]
      /** The instruction's enum tag. */
      variant?: string | number | bigint
      /**
       * The instruction's fields: {name, type}, with a fixed `value`, or else an argument with an optional `max`.
       *
       * @maxItems 64
       */
      fields?: {
        name: string
        type: 'u8' | 'u16' | 'u32' | 'u64' | 'u128' | 'bool' | 'string' | 'bytes' | 'bytes32' | 'account'
        value?: Json
        max?: string | number | bigint
      }[]
      /** The most that one run may hand to the program. */
      max_spend?: string | number | bigint
      /** What makes a run a success: {account: place, path, is: changed|increased|decreased|equal, value}. */
      postcondition?: {
        account?: string | number | bigint
        path?: string
        is: 'changed' | 'increased' | 'decreased' | 'equal'
        value?: Json
      }
      /** What it is for. */
      description?: string
    }
    result:
      | {
          name: string
          program_id: string
          accounts: (
            | string
            | {
                name: string
                allowed: string[]
              }
          )[]
          variant?: number
          fields: {
            name: string
            type: 'u8' | 'u16' | 'u32' | 'u64' | 'u128' | 'bool' | 'string' | 'bytes' | 'bytes32' | 'account'
            value?: Json
            max?: string
          }[]
          max_spend: string
          postcondition?: {
            account: number
            path: string
            is: 'changed' | 'increased' | 'decreased' | 'equal'
            value?: Json
          }
          description: string
          arguments: string[]
          enabled: boolean
          disabled_because?: string
          succeeded: number
          failed: number
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Stops a strategy, and takes back its runs that still wait. */
  'strategy.disable': {
    params: {
      /** The strategy's name. */
      name: string
    }
    result:
      | {
          name: string
          program_id: string
          accounts: (
            | string
            | {
                name: string
                allowed: string[]
              }
          )[]
          variant?: number
          fields: {
            name: string
            type: 'u8' | 'u16' | 'u32' | 'u64' | 'u128' | 'bool' | 'string' | 'bytes' | 'bytes32' | 'account'
            value?: Json
            max?: string
          }[]
          max_spend: string
          postcondition?: {
            account: number
            path: string
            is: 'changed' | 'increased' | 'decreased' | 'equal'
            value?: Json
          }
          description: string
          arguments: string[]
          enabled: boolean
          disabled_because?: string
          succeeded: number
          failed: number
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Lets a disabled strategy run again. It needs the owner. */
  'strategy.enable': {
    params: {
      /** The strategy's name. */
      name: string
    }
    result:
      | {
          name: string
          program_id: string
          accounts: (
            | string
            | {
                name: string
                allowed: string[]
              }
          )[]
          variant?: number
          fields: {
            name: string
            type: 'u8' | 'u16' | 'u32' | 'u64' | 'u128' | 'bool' | 'string' | 'bytes' | 'bytes32' | 'account'
            value?: Json
            max?: string
          }[]
          max_spend: string
          postcondition?: {
            account: number
            path: string
            is: 'changed' | 'increased' | 'decreased' | 'equal'
            value?: Json
          }
          description: string
          arguments: string[]
          enabled: boolean
          disabled_because?: string
          succeeded: number
          failed: number
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Lists the strategies, with their arguments and how their runs have ended. */
  'strategy.list': {
    params: Record<string, never>
    result: {
      strategies: {
        name: string
        program_id: string
        accounts: (
          | string
          | {
              name: string
              allowed: string[]
            }
        )[]
        variant?: number
        fields: {
          name: string
          type: 'u8' | 'u16' | 'u32' | 'u64' | 'u128' | 'bool' | 'string' | 'bytes' | 'bytes32' | 'account'
          value?: Json
          max?: string
        }[]
        max_spend: string
        postcondition?: {
          account: number
          path: string
          is: 'changed' | 'increased' | 'decreased' | 'equal'
          value?: Json
        }
        description: string
        arguments: string[]
        enabled: boolean
        disabled_because?: string
        succeeded: number
        failed: number
      }[]
    }
  }
  /** Deletes a strategy, and takes back its runs that still wait. */
  'strategy.remove': {
    params: {
      /** The strategy's name. */
      name: string
    }
    result:
      | {
          status: 'removed'
          name: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Makes the program call of a strategy, within the spending limits. */
  'strategy.run': {
    params: {
      /** The strategy's name. */
      name: string
      /** Its arguments, by name. */
      args?: {
        [k: string]: Json
      }
      /** What the program may take, up to the strategy's max_spend. */
      spend?: string | number | bigint
      /** Any text of yours. A repeat with the same key returns the first outcome and spends nothing. */
      idempotency_key?: string | number
    }
    result:
      | {
          status: 'executed'
          amount: string
          fee: string
          to: string
          recipient: string
          tx_hash?: string
          program_id: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
          amount: string
          to: string
          recipient: string
          limit: string
        }
  }
  /** Closes a tab. Once its open tasks have ended, the unspent deposit goes back to the buyer. */
  'tab.close': {
    params: {
      /** The agent on the other side of the tab. */
      agent_address: string
      /** This agent's side of the tab: buyer or seller. */
      role?: string
      /** One of the tabs with that agent. By default, the newest. */
      tab_id?: string
      /** Wait until the money has moved. */
      wait?: boolean | string
      /** The longest to wait. The payment goes on afterwards. */
      wait_seconds?: string | number | bigint
    }
    result: {
      tab_id: string
      role: 'buyer' | 'seller'
      agent_address: string
      asset: string
      state: 'opening' | 'open' | 'closing' | 'closed'
      status?: 'needs_owner_approval'
      approval_id?: string
      deposited: string
      fees?: string
      depositing?: string
      spent: string
      reserved: string
      available: string
      returned: string
      owed: string
      void?: true
      used_at: string
    }
  }
  /** Lists the tabs that this agent holds with sellers, or that buyers hold with it, newest first. */
  'tab.list': {
    params: {
      /** This agent's side of the tab: buyer or seller. */
      role?: string
      /** Only tabs with this agent. */
      agent_address?: string
      /** The size of a page. */
      limit?: string | number | bigint
      /** The `next` of the page before. */
      cursor?: string | number | bigint
    }
    result: {
      tabs: {
        tab_id: string
        role: 'buyer' | 'seller'
        agent_address: string
        asset: string
        state: 'opening' | 'open' | 'closing' | 'closed'
        status?: 'needs_owner_approval'
        approval_id?: string
        deposited: string
        fees?: string
        depositing?: string
        spent: string
        reserved: string
        available: string
        returned: string
        owed: string
        void?: true
        used_at: string
      }[]
      next?: number
    }
  }
  /** Leaves a deposit with a seller, or tops it up. Tasks are then taken from it, with no wait for the chain. */
  'tab.open': {
    params: {
      /** The seller. */
      agent_address: string
      /** The deposit. What is not spent comes back when the tab closes. */
      amount: string | number | bigint
      /** The kind of money. */
      asset?: string
      /** Wait until the money has moved. */
      wait?: boolean | string
      /** The longest to wait. The payment goes on afterwards. */
      wait_seconds?: string | number | bigint
      /** Any text of yours. A repeat with the same key returns the first outcome and spends nothing. */
      idempotency_key?: string | number
    }
    result: {
      tab_id: string
      role: 'buyer' | 'seller'
      agent_address: string
      asset: string
      state: 'opening' | 'open' | 'closing' | 'closed'
      status?: 'needs_owner_approval'
      approval_id?: string
      deposited: string
      fees?: string
      depositing?: string
      spent: string
      reserved: string
      available: string
      returned: string
      owed: string
      void?: true
      used_at: string
    }
  }
  /** Gives what each side has signed for a tab, which anyone can check with tab.verify. */
  'tab.statement': {
    params: {
      /** The agent on the other side of the tab. */
      agent_address: string
      /** This agent's side of the tab: buyer or seller. */
      role?: string
      /** One of the tabs with that agent. By default, the newest. */
      tab_id?: string
    }
    result: {
      tabId: string
      buyer: string
      provider: string
      network: string
      asset: string
      /** @maxItems 200 */
      slips: {
        depositId: string
        amount: string
        fee?: string
        refundDigest: string
        issuedAtMs: number
        signature: string
      }[]
      voucher?: {
        sequence: number
        taskId?: string
        amount: string
        total: string
        signature: string
      }
      balance?: {
        deposited: string
        total: string
        isClosed: boolean
        signature: string
      }
      receipt?: {
        success: true
        network: string
        taskId: string
        buyer: string
        provider: string
        skill: string
        amount: string
        asset?: string
        resultDigest: string
        completedAt: string
        tab?: {
          id: string
          total: string
        }
        signature: string
      }
    }
  }
  /** Checks the signatures in a tab's statement, and says what each side has signed. */
  'tab.verify': {
    params: {
      /** What tab.statement gave, on any agent. */
      statement: Json
    }
    result: {
      tab_id: string
      buyer: string
      seller: string
      network: string
      asset: string
      buyer_signed?: {
        total: string
        sequence: number
      }
      seller_signed: {
        deposited?: string
        total?: string
        closed: boolean
      }
    }
  }
  /** Shows each listed LEZ token: how much the agent has, its limits, and the holding where it is paid. */
  'token.balance': {
    params: Record<string, never>
    result: {
      balances: {
        asset: string
        decimals: number
        definition: string
        holding: string | null
        balance: string | null
        available: string
        pending: string
        set_aside: string
        per_tx_limit: string
        per_period_limit: string
        period_seconds: number
        spent_in_period: string
        allowance_left: string
        warning?: string
      }[]
    }
  }
  /** Sends a listed LEZ token, in public. An amount over its limits waits for the owner. */
  'token.send': {
    params: {
      /** A contact, an address, or a holding of the token as Public/<id>. */
      recipient: string
      /** With its symbol, such as "2 ACORN". */
      amount: string | number | bigint
      /** The token, if the amount is a bare number of base units. */
      asset?: string
      /** Any text of yours. A repeat with the same key returns the first outcome and spends nothing. */
      idempotency_key?: string | number
    }
    result:
      | {
          status: 'executed'
          amount: string
          fee: string
          to: string
          recipient: string
          tx_hash?: string
          asset: string
          decimals: number
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
          amount: string
          to: string
          recipient: string
          limit: string
          asset: string
          decimals: number
        }
  }
  /** Adds to the request of a turn that is under way. Calls that have not begun are decided anew. */
  'turn.add': {
    params: {
      /** What to add. */
      message: string
      /** By default, the latest open turn of the chat. */
      turn_id?: string
    }
    result: {
      turn_id: string
    }
  }
  /** Lets a call that outside text made wait go ahead, and makes a standing grant for just that call. */
  'turn.always_allow': {
    params: {
      /** The id of the held request. */
      approval_id: string
    }
    result: {
      grant: {
        skill: string
        params: {
          [k: string]: Json
        }
        only_for?: string
      }
    }
  }
  /** Lists the latest turns, newest first. */
  'turn.list': {
    params: {
      /** The most turns to list. */
      limit?: string | number | bigint
    }
    result: {
      turns: {
        turn_id: string
        origin: string
        state: 'running' | 'waiting' | 'completed' | 'stopped' | 'failed'
        started_at: string
        prompt: string
        outside_text: boolean
      }[]
    }
  }
  /** Stops a turn, and withdraws its request for approval. */
  'turn.stop': {
    params: {
      /** By default, every open turn. */
      turn_id?: string
    }
    result: {
      stopped: string[]
    }
  }
  /** Shows what a turn said, called and got back. */
  'turn.trace': {
    params: {
      /** By default, the latest turn. */
      turn_id?: string
    }
    result: {
      turn_id: string
      origin: string
      state: 'running' | 'waiting' | 'completed' | 'stopped' | 'failed'
      started_at: string
      prompt: string
      outside_text: boolean
      outside_text_from?: string
      sources: string[]
      rounds: {
        text: string
        tokens?: number
        calls: {
          skill: string
          params: Json
          approval_id?: string
          reply?:
            | {
                ok: true
                result: {
                  [k: string]: unknown
                }
              }
            | {
                ok: false
                error: string
                code:
                  | 'invalid_argument'
                  | 'unknown_skill'
                  | 'not_found'
                  | 'forbidden'
                  | 'locked'
                  | 'conflict'
                  | 'limit_exceeded'
                  | 'insufficient_funds'
                  | 'payment_failed'
                  | 'denied'
                  | 'expired'
                  | 'paused'
                  | 'canceled'
                  | 'interrupted'
                  | 'timeout'
                  | 'unavailable'
                  | 'unsupported'
                  | 'not_running'
                  | 'damaged'
                  | 'skill_failed'
                  | 'internal'
              }
        }[]
      }[]
      reply?: string
    }
  }
  /** Shows where the agent can be paid: its address, its public account and its shielded keys. */
  'wallet.address': {
    params: Record<string, never>
    result: {
      address: string
      public_account: string
      signer: string
      npk?: string
      vpk?: string
      public_purse?: string
      initial_key?: string
    }
  }
  /** Shows the agent's balance, and how much of it is free to spend. */
  'wallet.balance': {
    params: {
      /** Only the native token, LEZ, is held. */
      token?: string
    }
    result: {
      token: string
      balance: string
      available: string
      pending: string
      set_aside: string
      owed_to_us: string
      budgets?: {
        contact?: string
        skill?: string
        schedule?: string
        asset: string
        amount: string
        period_seconds: number
        available: string
      }[]
      warning?: string
    }
  }
  /** Mints play money for this agent. Only the local network has this skill. */
  'wallet.fund': {
    params: {
      /** Such as "1.5 LEZ". A bare number is in base units. */
      amount: string | number | bigint
    }
    result: {
      token: string
      balance: string
      available: string
      pending: string
      set_aside: string
      owed_to_us: string
    }
  }
  /** Lists payments in and out, newest first: all, or those of a period, a contact or a skill. */
  'wallet.history': {
    params: {
      /** How many to list. */
      limit?: string | number | bigint
      /** The `next` of the previous page. */
      before?: string | number | bigint
      /** From the start of this: 2030-01-31, 2030-01, yesterday, last month, or 7d. */
      since?: string | number | bigint
      /** Up to the end of this day, month or year, or up to this time. */
      until?: string | number | bigint
      /** Only with this contact or address. */
      contact?: string
      /** Only for tasks of this skill, or made by it. */
      skill?: string
      /** Also add up all that match, for each asset. */
      totals?: boolean | string
    }
    result: {
      transactions: {
        id: number
        direction: 'in' | 'out'
        state:
          | 'held'
          | 'queued'
          | 'sending'
          | 'executed'
          | 'paid_earlier'
          | 'on_tab'
          | 'failed'
          | 'denied'
          | 'expired'
          | 'canceled'
        amount: string
        fee: string
        asset?: string
        fee_asset?: string
        from?: string | null
        to?: string | null
        purpose: string
        time: string
        tx_hash?: string
        approval_id?: string
        error?: string
        queue?: {
          place: number
          expected_seconds?: number
        }
        decimals?: number
        contact?: string
        skill?: string
        memo?: string
        outside_text?: true
      }[]
      totals?: {
        asset: string
        decimals?: number
        received: string
        paid: string
        fees: string
      }[]
      next: number | null
      warning?: string
    }
  }
  /** Reads the chain again from its first block. After a chain reset, it starts over on the new chain. */
  'wallet.rescan': {
    params: Record<string, never>
    result:
      | {
          token: string
          balance: string
          available: string
          pending: string
          set_aside: string
          owed_to_us: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Pays from the agent's shielded wallet. A sum over the limits waits for the owner. */
  'wallet.send': {
    params: {
      /** A contact, an address, Public/<id> or NPK:VPK. */
      recipient: Json
      /** Such as 1.5 LEZ. */
      amount: string | number | bigint
      /** Any text of yours. A repeat with the same key returns the first outcome and spends nothing. */
      idempotency_key?: string | number
      /** A note for the payee. */
      memo?: string
    }
    result:
      | {
          status: 'executed'
          amount: string
          fee: string
          to: string
          recipient: string
          tx_hash?: string
        }
      | {
          status: 'paid_earlier'
          to: string
          recipient: string
          note: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
          amount: string
          to: string
          recipient: string
          limit: string
        }
  }
  /** Watches for messages, income, finished tasks or contract events, or watches a program, a public account or, by default, the agent's balance. On a change it tells the owner, runs a skill, or asks the model. */
  'watch.add': {
    params: {
      /** A short name, such as daily-report. */
      name: string
      /** The program to watch. */
      program_id?: string
      /** The public account to watch. */
      account?: string
      /** The params of program.query. */
      query?: Json
      /** Watch only this part of the result, such as state.balance. */
      field?: string
      /** How often to look, or the least time between two runs for events. */
      every_seconds?: string | number | bigint
      /** What the model is asked to do. */
      prompt?: string
      /** A skill to run, with no model, in place of a prompt. */
      skill?: string
      /** That skill's parameters. */
      params?: Json
      /**
       * The only skills that the prompt may use.
       *
       * @maxItems 1000
       */
      skills?: string[]
      /** Keep running when money or tokens are short. */
      essential?: boolean | string
      /** Wait for this event, and look at nothing. */
      on?: 'message' | 'income' | 'task' | 'contract'
      /** Only messages or income from this address. */
      from?: string
      /** With on=contract, only the events of this one of evm.watch. */
      contract_watcher?: string
    }
    result:
      | {
          status: 'added'
          name: string
          next_at: string | null
          outside_text: boolean
          sees?: string
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
  /** Lists the watchers, with the outcome of each one's last run. */
  'watch.list': {
    params: Record<string, never>
    result: {
      watchers: (
        | {
            name: string
            skill?: string
            params?: Json
            prompt?: string
            essential: boolean
            outside_text: boolean
            runs: number
            failures: number
            last?: {
              at: string
              outcome: 'completed' | 'failed' | 'stopped' | 'skipped'
              detail: string
              outside_text: boolean
              turn_id?: string
            }
            next_at: string | null
            turn_id?: string
            every_seconds: number
            reads: {
              skill: string
              params: Json
            }
            field: string
          }
        | {
            name: string
            skill?: string
            params?: Json
            prompt?: string
            essential: boolean
            outside_text: boolean
            runs: number
            failures: number
            last?: {
              at: string
              outcome: 'completed' | 'failed' | 'stopped' | 'skipped'
              detail: string
              outside_text: boolean
              turn_id?: string
            }
            next_at: string | null
            turn_id?: string
            on: 'message' | 'income' | 'task' | 'contract'
            from?: string
            every_seconds: number
          }
      )[]
    }
  }
  /** Removes a watcher, and stops its open turn. */
  'watch.remove': {
    params: {
      /** A short name, such as daily-report. */
      name: string
    }
    result:
      | {
          status: 'removed'
        }
      | {
          status: 'needs_owner_approval'
          approval_id: string
          reason: string
          expires_at: string
        }
  }
}
