-- What clients and scripts both know of workflows. The scripts in src/scripts embed this file too.

--- What a job remembers of one call of job:await.
---@class jobq.Await
---@field family string names its children: the checkpoints' token, then a hash of the key
---@field total number
---@field done number
---@field failed number in this round
---@field bytes number of what it has heard
---@field round number 1, plus how often the job had been revived when it last sent children
---@field targets string[] the addresses of the partitions to which children were sent
---@field partial? boolean
---@field sealed? boolean all children of this round have been sent
---@field final? boolean nothing more can change it
---@field rest? string the state of the children that it will not hear of
---@field overflow? boolean a result did not fit into the checkpoints
---@field failures? number[] the positions of the first few that failed in this round
---@field endings? (string|false)[] those of all its children, once it is final, if they are few and small
---@field reopened? number when it last began to wait again for a child that is being retried
---@field may_circle? boolean it has a message of the kind `circle`
---@field shape? string|true its children's keys and job names as the client has packed them, or `true` if they are many
---@field mark? string the last that its entry was given

--- What a job remembers of one call of job:receive.
---@class jobq.Receive
---@field names string[]
---@field began number
---@field deadline? number
---@field heard? jobq.Signal the earliest so far
---@field final? boolean `heard` is the answer, or else the timeout is

---@class jobq.Signal
---@field name string
---@field at number
---@field value string in MessagePack

--- What a job remembers of one call of job:undo.
---@class jobq.StoredUndo
---@field queue string
---@field words string[] those of the encoded job. The first stands in for its id.

--- What a worker asks of the entry `remember`.
---@class jobq.RememberRequest
---@field id string
---@field worker string
---@field claim number
---@field token string names the checkpoints, if the job has none yet
---@field kind string
---@field key string
---@field sleep? number milliseconds
---@field queue string of an undo
---@field names string[] of the signals that a receive waits for
---@field timeout? number milliseconds
---@field settles? boolean the worker has looked for those signals, and the receive is to get its answer
---@field found? jobq.Signal the first that it found, without its value
---@field family string this field and the following are for an await
---@field shape? string
---@field total number
---@field partial? boolean
---@field target string the address to which children are about to be sent
---@field positions number[] of those children
---@field overdraws? boolean Redis is full, and has refused to begin the await

--- What a worker says to the entry `enqueue_children` of a slice.
---@class jobq.ChildrenRequest
---@field family string
---@field round number
---@field since number a time of that node's, from before the parent was asked which children to send
---@field address string of the parent's partition
---@field fields string[] reserved fields and values that all the children get
---@field go_first? boolean Redis is full, so they go to the front, to end their tree soon

local protocol = {
  -- The first letter of a remembered key.
  KIND = { step = "s", sleep = "z", await = "a", receive = "r", undo = "u" },
  KIND_NAMES = { s = "step", z = "sleep", a = "await", r = "receive", u = "undo" },

  -- How an entry stands. Its stamp is that letter and 16 digits: the time at which it ended, or 0.
  -- stylua: ignore
  MARK = {
    done = "d", waiting = "w", failed = "f", cancelled = "c", timeout = "t", registered = "r", enqueued = "q",
    dead = "x", expired = "e", lost = "l",
  },
  STAMP_BYTES = 17,

  MESSAGE = {
    ended = "e", -- Children have ended.
    cancel = "c", -- They are to be cancelled.
    ask = "a", -- Their parent asks after them.
    circle = "w", -- The client that takes this looks whether a parent waits in a circle.
    signal = "s", -- A signal has been sent.
    quiet = "q", -- A job that has ended asks whether anything of its children still goes on.
    hurry = "h", -- That question is worth asking again.
    undo = "u", -- The client that takes this enqueues an undo.
    undo_state = "n", -- An undo has ended, or is being retried.
  },

  -- What a partition answers to a message. Of several answers, the one with the latest letter counts.
  ANSWER = { handled = "a", busy = "b", again = "c", failed = "d" },

  -- The first letter of how a child ended. Its result follows, or "ROUND:STATE:ERROR". A child that is being retried
  -- has not ended, and the time follows up to which word of its failure is old.
  ENDING = { done = "d", failed = "f", retried = "r" },

  FROM_AN_UNDO = "undo", -- The lineage of an undo's descendants has this.

  MAX_STEPS = 10000,
  MAX_CHILDREN = 100000,
  MAX_GENERATIONS = 32,
  MAX_BYTES = 64 * 1024 * 1024,
  TOKEN_DIGITS = 20,
  FAMILY_DIGITS = 32,
}

---@param kind string
---@param key string
---@return string
function protocol.entry_name(kind, key)
  return kind .. #key .. ":" .. key
end

--- Reads the names of the checkpoints' entries, which follow each other in one string.
---@param names string
---@return string[] keys
---@return string[] kinds
function protocol.parse_names(names)
  local keys, kinds, at = {}, {}, 1
  while at <= #names do
    local kind, length, first = names:match("^(%l)(%d+):()", at)
    if not kind or first + length > #names + 1 then -- The rest is damaged.
      break
    end
    at = first + tonumber(length)
    keys[#keys + 1], kinds[#kinds + 1] = names:sub(first, at - 1), kind
  end
  return keys, kinds
end

---@param mark string
---@param time number
---@return string
function protocol.stamp(mark, time)
  return mark .. string.format("%016.0f", time)
end

--- Returns what a job's fields jobq:step and jobq:failed_step hold.
---@param key string
---@param letters string the step's own options, as a header has a job's
---@return string
function protocol.step_name(key, letters)
  return letters .. "|" .. key
end

---@param name string
---@return string? letters
---@return string key
function protocol.parse_step_name(name)
  return name:match("^([^|]*)|(.*)$")
end

--- Tells whether a signal came before a receive's timeout. One that seems to be from the future was sent before the
--- clock went back.
---@param at number
---@param deadline number?
---@param now number
---@return boolean
function protocol.is_in_time(at, deadline, now)
  return not deadline or at <= deadline or at > now
end

---@param token string
---@param number number|string of its entry
---@return string
function protocol.undo_id(token, number)
  return string.format("undo:%s:%d", token, tonumber(number))
end

---@param id string
---@return string? token
---@return string number
function protocol.parse_undo_id(id)
  if id:sub(1, 5) == "undo:" and id:find("^:[1-9]%d*$", 6 + protocol.TOKEN_DIGITS) then
    return id:sub(6, 5 + protocol.TOKEN_DIGITS), id:sub(7 + protocol.TOKEN_DIGITS)
  end
  return nil, ""
end

--- Reads a child's field jobq:parent.
---@param text string
---@return string? generation 1 for the child of a job that has no parent
---@return string address of the parent's partition
---@return string id
function protocol.parse_parent(text)
  return text:match("^(%d+) (%d+ %d+ %S+) (.*)$")
end

---@param family string
---@param position number
---@return string
function protocol.child_id(family, position)
  return string.format("child:%s:%d", family, position)
end

---@param id string one that is known to be a child's
---@return string
function protocol.child_position(id)
  return id:sub(8 + protocol.FAMILY_DIGITS)
end

---@param id string
---@return string? family
---@return string position
function protocol.parse_child_id(id)
  if id:sub(1, 6) == "child:" and id:find("^:[1-9]%d*$", 7 + protocol.FAMILY_DIGITS) then
    return id:sub(7, 6 + protocol.FAMILY_DIGITS), protocol.child_position(id)
  end
  return nil, ""
end

--- Returns how a child has failed, unless it is done or that failure is from another round.
---@param ending string|false
---@param round number
---@return string? state
---@return string? error
function protocol.parse_failure(ending, round)
  local of_round, state, text = (ending or ""):match("^f(%d+):(%l+):(.*)$")
  if tonumber(of_round) == round then
    return state, text
  end
end

---@param ending string
---@return string|false state false if it has not ended after all
function protocol.state_of(ending)
  return ending:sub(1, 1) ~= protocol.ENDING.retried and (ending:match("^f%d+:(%l+):") or "done")
end

--- Tells whether a parent needs no more word of a child.
---@param ending string|false
---@param round number
---@return boolean
function protocol.has_ended(ending, round)
  return ending and (ending:sub(1, 1) == protocol.ENDING.done or protocol.parse_failure(ending, round) ~= nil)
end

---@param await jobq.Await
---@return boolean
function protocol.is_over(await)
  return await.done + await.failed == await.total
end

return protocol
