-- Calls one reading script on each partition of many queues, in two round trips to each node.
local batch = require("jobq.storage.batch")
local core = require("jobq.core")
local round_trip = require("jobq.net.round_trip")

--- What the queues answered, in their order. `failures` has {queue, message, code} for each that did not.
---@alias jobq.Answers {[integer]: {queue: string, value: any}, failures: table[]}

---@class jobq.Question: jobq.Call
---@field needs? fun(keys: table<string, string>): string[] of many queues, one with none of these keys is not asked

local survey = {}

--- Leaves out the queues that have the assumed schema and none of the keys. A script costs Redis ten times as much.
---@param queues jobq.Partitions[]
---@param question jobq.Question
---@return jobq.Partitions[]
function survey.worth_asking(queues, question)
  if not queues[2] then
    return queues
  end
  local requests, queue_of = {}, {}
  for _, partitions in ipairs(queues) do
    for _, partition in ipairs(partitions:targets(question)) do
      local keys = partition.keys
      local bytes = core.command({ "HGET", keys.meta, "shape" }) .. core.command({ "EXISTS" }, question.needs(keys))
      requests[#requests + 1] = { slot = partition.slot, bytes = bytes, count = 2 }
      queue_of[#requests] = partitions
    end
  end
  round_trip(queues[1].router, requests):receive()
  local kept = {}
  for i, request in ipairs(requests) do
    local replies = request.replies or {}
    local has_nothing = queue_of[i].list[1]:has_schema(replies[1]) and replies[2] == 0
    if not has_nothing and kept[#kept] ~= queue_of[i] then
      kept[#kept + 1] = queue_of[i]
    end
  end
  return kept
end

---@param queues jobq.Partitions[]
---@param question jobq.Question
---@return jobq.TaskResult[] results whose values are a queue's replies
local function ask_each(queues, question)
  local results = batch(queues[1].router, {
    count = #queues,
    requests = function(i)
      local requests = {}
      for position, partition in ipairs(queues[i]:targets(question)) do
        requests[position] = partition:request(question.script, question.words)
      end
      return requests
    end,
    read = function(_, replies)
      return replies
    end,
    alone = function(i)
      return queues[i]:each(question)
    end,
  })
  return assert(results)
end

---@param queues jobq.Partitions[]
---@param question jobq.Question
---@param read fun(replies: any[]): any makes a queue's value; nil leaves the queue out
---@return jobq.Answers
function survey.ask(queues, question, read)
  local found = { failures = {} }
  queues = survey.worth_asking(queues, question)
  if not queues[1] then
    return found
  end
  for i, result in ipairs(ask_each(queues, question)) do
    local name = queues[i].name
    if result.code then
      table.insert(found.failures, { queue = name, message = result.message, code = result.code })
    else
      local value = read(result.value)
      if value then
        found[#found + 1] = { queue = name, value = value }
      end
    end
  end
  return found
end

return survey
