-- A queue's schema, and the recovery from a wrong guess at it. A client assumes a schema, and every script checks it.
-- A script fails with the code "schema" if its partition is new, has another schema, or lacks something that the error
-- names. The first partition is the authority on the schema, the settings and the features that options need.
local core = require("jobq.core")
local features = require("jobq.protocol.features")
local log = require("jobq.util.log")
local queue_names = require("jobq.storage.queue_names")
local round_trip = require("jobq.net.round_trip")
local runtime = require("jobq.runtime")

local schema = { MAX_PARTITIONS = 256 }

local LATEST_FORMAT = 2
local PAUSE_WHILE_FROZEN = 0.02
local KEEPS_CHANGING = "the partitions of queue '%s' keep changing"
local STILL_UPGRADING = "what an older jobq has stored in queue '%s' is still being upgraded"
local NEEDS_A_WRITER = "an older jobq has stored queue '%s', and a user who may write has to open it first: %s"
local FROZEN =
  { message = "its partitions are being changed", code = "unavailable", kind = "TRYAGAIN", temporary = true }

--- "read" never creates a queue, "write" does, and "force" does so on a full Redis too.
---@alias jobq.Intent "read"|"write"|"force"

---@alias jobq.Stored {schema: string|false, settings: string, frozen: boolean, features: string}

---@class jobq.Mismatch a partition that refused a call with the code "schema"
---@field partitions jobq.Partitions
---@field partition jobq.Partition
---@field refusal? string the message of that failure
---@field failure? jobq.Failure set if the recovery failed

--- Sends requests, and gives each its `replies` or its `failure`.
---@alias jobq.Send fun(requests: jobq.BatchedRequest[])

--- Returns what a refusal of the form "JOBQ_SHAPE lacks=word" names. Servers add words of their own to an error.
---@param refusal? string
---@return string?
local function find_lack(refusal)
  return refusal and refusal:match("JOBQ_SHAPE lacks=([%l_]+)")
end

--- Returns the request that gives a partition what it lacks. That is an upgrade of what an older release has stored,
--- which takes one bounded call after another, or else a feature, of which the first partition has to know first.
---@param mismatch jobq.Mismatch
---@return jobq.Request?
local function remedy(mismatch)
  local lack = find_lack(mismatch.refusal)
  if lack == "upgrade" then
    return mismatch.partition:request("upgrade")
  end
  return lack and mismatch.partitions.list[1]:request("add_feature", { lack })
end

---@param partitions jobq.Partitions
---@return jobq.Request
local function read_request(partitions)
  return partitions.list[1]:request("read_schema")
end

---@param reply table
---@return jobq.Stored
local function to_stored(reply)
  return { schema = reply[1], settings = reply[2], frozen = reply[3] == 1, features = reply[4] }
end

---@param partitions jobq.Partitions
---@param deadline? number
---@return jobq.Stored? stored
---@return string? message
---@return string? code
function schema.read(partitions, deadline)
  local reply, message, code = partitions.router:call(read_request(partitions), deadline)
  if not reply then
    return nil, message, code
  end
  return to_stored(reply)
end

--- The request that gives a partition its assumed schema, with these settings and features.
---@param partition jobq.Partition
---@param stored {settings: string, features: string}
---@return jobq.Request
function schema.copy_request(partition, stored)
  return partition:request("copy_schema", { stored.settings, stored.features })
end

--- A queue that does not exist counts as having one partition.
---@param stored jobq.Stored
---@param our_layout string
---@return integer? count
---@return string? problem
local function count_partitions(stored, our_layout)
  local text = stored.schema
  if not text then
    return 1
  end
  local unknown = features.find_unknown(stored.features)
  local format, layout, digits = text:match("^(%d+) ?(%a*) ?(%d*)")
  local count = tonumber(digits)
  if format ~= "1" and format ~= "2" then
    return nil,
      ("has format version %s, and this jobq reads up to %d"):format(log.printable(format or text), LATEST_FORMAT)
  elseif unknown then
    return nil, ("uses the feature '%s', which this jobq does not know"):format(log.printable(unknown))
  elseif format == "2" and stored.features == "" then
    return nil, "has format version 2, and has lost its list of features"
  end
  local is_in_range = count and count >= 1 and count <= schema.MAX_PARTITIONS
  if not is_in_range or text ~= ("%s %s %d"):format(format, layout, count) then
    return nil, "has a damaged shape field"
  elseif layout ~= our_layout then
    return nil, ('uses option layout = "%s", and this client "%s"'):format(layout, our_layout)
  end
  return count
end

--- Brings the client's assumption in line with what is stored. Returns the requests that Redis still needs, in order.
---@param mismatch jobq.Mismatch
---@param stored jobq.Stored
---@param intent jobq.Intent
---@return jobq.Request[]
local function adopt(mismatch, stored, intent)
  local partitions = mismatch.partitions
  local partition = mismatch.partition
  local count, problem = count_partitions(stored, partitions.router.config.layout)
  if not count then
    mismatch.failure = { message = ("queue '%s' %s"):format(partitions.name, problem), code = "redis", kind = "format" }
  elseif count ~= #partitions.list then
    partitions:assume(count)
  elseif partition.index > 0 and stored.frozen then
    mismatch.failure = FROZEN
  elseif partition.index > 0 and partition:has_schema(stored.schema) then
    return { schema.copy_request(partition, stored) }
  end
  if stored.schema or intent == "read" then
    return {}
  end
  local force = intent == "force" and "1" or "0"
  return {
    queue_names.request(partitions.router, partitions.name, force),
    partitions.list[1]:request("create_partition", { force }),
  }
end

--- Asks `request_of` for a request for each mismatch that has not failed, and sends those together.
---@param mismatches jobq.Mismatch[]
---@param send jobq.Send
---@param request_of fun(mismatch: jobq.Mismatch): any a request or nil; mismatches may share one
---@return boolean sent_any
local function exchange(mismatches, send, request_of)
  local requests, is_listed, awaited = {}, {}, {}
  for _, mismatch in ipairs(mismatches) do
    local request = not mismatch.failure and request_of(mismatch)
    if request then
      awaited[mismatch] = request
      if not is_listed[request] then
        is_listed[request] = true
        requests[#requests + 1] = request
      end
    end
  end
  if not requests[1] then
    return false
  end
  send(requests)
  for mismatch, request in pairs(awaited) do
    -- If a remedy assumed the wrong schema as well, the read that follows it corrects that.
    if request.failure and request.failure.code ~= "schema" then
      mismatch.failure = request.failure
    end
  end
  return true
end

--- The number of calls of `send` does not grow with the number of mismatches.
---@param mismatches jobq.Mismatch[]
---@param intent jobq.Intent
---@param send jobq.Send
local function recover(mismatches, intent, send)
  exchange(mismatches, send, remedy)

  local reads = {}
  exchange(mismatches, send, function(mismatch)
    local partitions = mismatch.partitions
    reads[partitions] = reads[partitions] or read_request(partitions)
    return reads[partitions]
  end)

  local writes = {}
  local function next_write(mismatch)
    writes[mismatch] = writes[mismatch] or adopt(mismatch, to_stored(reads[mismatch.partitions].replies[1]), intent)
    return table.remove(writes[mismatch], 1)
  end
  repeat
    local sent_any = exchange(mismatches, send, next_write)
  until not sent_any
end

--- Recovers for a caller that waits: each request is retried until the deadline. The caller then repeats its call.
---@param mismatch jobq.Mismatch
---@param intent jobq.Intent
---@param deadline number
---@return true? ok
---@return string? message
---@return string? code
function schema.recover(mismatch, intent, deadline)
  local router = mismatch.partitions.router
  if core.now() >= deadline then
    local text = find_lack(mismatch.refusal) == "upgrade" and STILL_UPGRADING or KEEPS_CHANGING
    return nil, text:format(mismatch.partitions.name), "unavailable"
  end
  recover({ mismatch }, intent, function(requests)
    local request = requests[1]
    local replies, message, code = router:finish(router:begin(request, deadline))
    request.replies = replies
    if not replies then
      request.failure = { message = message or "", code = code or "", kind = "error" }
    end
  end)
  if mismatch.failure == FROZEN then
    runtime.current().sleep(PAUSE_WHILE_FROZEN)
  elseif mismatch.failure and mismatch.failure.code == "auth" and find_lack(mismatch.refusal) == "upgrade" then
    return nil, NEEDS_A_WRITER:format(mismatch.partitions.name, mismatch.failure.message), "auth"
  elseif mismatch.failure then
    return nil, mismatch.failure.message, mismatch.failure.code
  end
  return true
end

--- Recovers for a worker, which must not wait: each request is tried once. Queues that do not exist are created.
---@param router jobq.Router
---@param mismatches jobq.Mismatch[]
function schema.recover_all(router, mismatches)
  if mismatches[1] then
    recover(mismatches, "force", function(requests)
      round_trip(router, requests):receive()
    end)
  end
end

--- Sends a request to a partition that is known only by its address, and so has no schema to learn. It may still need
--- its upgrade.
---@param router jobq.Router
---@param partition jobq.Partition
---@param request jobq.Request
---@return jobq.Replies?
---@return string? message
---@return string? code
function schema.send_to_address(router, partition, request)
  local deadline = router:deadline()
  while true do
    local replies, message, code = router:finish(router:begin(request, deadline))
    if replies or find_lack(message) ~= "upgrade" then
      return replies, message, code
    end
    local is_finished
    is_finished, message, code = router:call(partition:request("upgrade"), deadline)
    if not is_finished then
      return nil, message, code
    elseif is_finished == 0 and request.once then
      return nil, STILL_UPGRADING:format(partition.address:match("%S+$")), "unavailable"
    end
  end
end

return schema
