-- Calls one reading script on many queues, in one round trip to each node.
local RoundTrip = require("jobq.net.round_trip")

local survey = {}

--- What the queues answered, in their order. `failures` has {queue, message, code} for each that did not.
---@alias jobq.Survey {[integer]: {queue: string, value: any}, failures: table[]}

---@class jobq.Question
---@field script string
---@field words? string[]
---@field of fun(partitions: jobq.Partitions): jobq.Partition[] which partitions to ask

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

---@param queues jobq.Partitions[]
---@param question jobq.Question
---@param read fun(replies: any[]): any makes a queue's value; nil leaves the queue out
---@return jobq.Survey
function survey.run(queues, question, read)
  local found, all, by_queue, outages = { failures = {} }, {}, {}, {}
  for i, partitions in ipairs(queues) do
    by_queue[i] = {}
    for position, partition in ipairs(question.of(partitions)) do
      all[#all + 1] = partition:request(question.script, question.words)
      by_queue[i][position] = all[#all]
    end
  end
  if all[1] then
    RoundTrip(queues[1].router, all):receive()
  end
  for i, partitions in ipairs(queues) do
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
