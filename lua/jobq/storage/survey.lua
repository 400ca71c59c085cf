-- Calls one reading script on many queues, in two round trips to each node.
local RoundTrip = require("jobq.net.round_trip")
local core = require("jobq.core")

local survey = {}

--- What the queues answered, in their order. `failures` has {queue, message, code} for each that did not.
---@alias jobq.Survey {[integer]: {queue: string, value: any}, failures: table[]}

---@class jobq.Question
---@field script string
---@field words? string[]
---@field of fun(partitions: jobq.Partitions): jobq.Partition[] which partitions to ask
---@field needs? fun(keys: table<string, string>): string[] of many queues, one with none of these keys is not asked

---@param partitions jobq.Partitions
---@param question jobq.Question
---@return any[]? replies
---@return string? message
---@return string? code
local function ask_alone(partitions, question)
  return partitions:with_schema("read", function(deadline)
    local replies = {}
    for i, partition in ipairs(question.of(partitions)) do
      local reply, message, code = partitions.router:call(partition:request(question.script, question.words), deadline)
      if reply == nil then
        return partition, nil, message, code
      end
      replies[i] = reply
    end
    return partitions.list[1], replies
  end)
end

--- A queue whose request failed is asked again alone, which learns its schema and outlasts a failover. If its node is
--- out of reach, the other queues there share that failure, so that the wait does not grow with their number.
---@param partitions jobq.Partitions
---@param requests jobq.BatchedRequest[]
---@param question jobq.Question
---@param outages table<jobq.Failure, {message: string, code: string}>
---@return any[]? replies
---@return string? message
---@return string? code
local function collect(partitions, requests, question, outages)
  local replies = {}
  for i, request in ipairs(requests) do
    local outage = outages[request.failure]
    if outage then
      return nil, outage.message, outage.code
    elseif request.failure then
      local again, message, code = ask_alone(partitions, question)
      outages[request.failure] = not again and code ~= "redis" and { message = message, code = code } or nil
      return again, message, code
    end
    replies[i] = request.replies[1]
  end
  return replies
end

--- Sends a request to each partition that the question is for. Returns the requests of each queue.
---@param queues jobq.Partitions[]
---@param question jobq.Question
---@param build fun(partition: jobq.Partition): jobq.Request
---@return jobq.BatchedRequest[][]
local function send_to_each(queues, question, build)
  local all, by_queue = {}, {}
  for i, partitions in ipairs(queues) do
    by_queue[i] = {}
    for position, partition in ipairs(question.of(partitions)) do
      all[#all + 1] = build(partition)
      by_queue[i][position] = all[#all]
    end
  end
  if all[1] then
    RoundTrip(queues[1].router, all):receive()
  end
  return by_queue
end

--- Leaves out the queues that have the assumed schema and none of the keys. A script costs Redis ten times as much.
---@param queues jobq.Partitions[]
---@param question jobq.Question
---@return jobq.Partitions[]
local function worth_asking(queues, question)
  local kept = {}
  local by_queue = send_to_each(queues, question, function(partition)
    local keys = partition.keys
    local bytes = core.command({ "HGET", keys.meta, "shape" }) .. core.command({ "EXISTS" }, question.needs(keys))
    return { slot = partition.slot, bytes = bytes, count = 2 }
  end)
  for i, requests in ipairs(by_queue) do
    local has_nothing = true
    for _, request in ipairs(requests) do
      local replies = request.replies or {}
      has_nothing = has_nothing and queues[i].list[1]:has_schema(replies[1]) and replies[2] == 0
    end
    kept[#kept + 1] = not has_nothing and queues[i] or nil
  end
  return kept
end

---@param queues jobq.Partitions[]
---@param question jobq.Question
---@param read fun(replies: any[]): any makes a queue's value; nil leaves the queue out
---@return jobq.Survey
function survey.run(queues, question, read)
  local found, outages, asked = { failures = {} }, {}, queues[2] and worth_asking(queues, question) or queues
  local by_queue = send_to_each(asked, question, function(partition)
    return partition:request(question.script, question.words)
  end)
  for i, partitions in ipairs(asked) do
    local replies, message, code = collect(partitions, by_queue[i], question, outages)
    local value = replies and read(replies)
    found[#found + 1] = value and { queue = partitions.name, value = value } or nil
    if not replies then
      table.insert(found.failures, { queue = partitions.name, message = message, code = code })
    end
  end
  return found
end

return survey
