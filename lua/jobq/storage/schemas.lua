-- What Partitions:reconcile does, for all of a worker's queues in two round trips. It creates those that do not exist.
local Partitions = require("jobq.storage.partitions")
local registry = require("jobq.storage.registry")
local round_trip = require("jobq.net.round_trip")

---@class jobq.Mismatch a partition that refused the schema that it was called with
---@field partitions jobq.Partitions
---@field partition jobq.Partition
---@field failure? jobq.Failure set if it could not be mended

---@param partitions jobq.Partitions
---@param requests jobq.BatchedRequest[] to add to
---@return jobq.BatchedRequest[] its_own of which the last reads the schema
local function ask(partitions, requests)
  local first = Partitions.new(partitions.router, partitions.name).list[1]
  local own = {
    registry.request(partitions.router, partitions.name, "1"),
    first:request("shape", { "create", "1" }),
    first:request("shape", { "read" }),
  }
  table.move(own, 1, #own, #requests + 1, requests)
  return own
end

---@param mismatch jobq.Mismatch
---@param own jobq.BatchedRequest[]
---@return jobq.BatchedRequest? copy
local function mend(mismatch, own)
  local partitions, partition = mismatch.partitions, mismatch.partition
  mismatch.failure = own[1].failure or own[2].failure or own[3].failure
  if mismatch.failure then
    return nil
  end
  local stored = Partitions.stored_from(own[3].replies[1])
  local count, problem = partitions:parse_schema(stored)
  if not count then
    mismatch.failure = { message = ("queue '%s' %s"):format(partitions.name, problem), code = "redis", kind = "format" }
  elseif count ~= #partitions.list then
    partitions:assume(count)
  elseif partition.index > 0 and stored.frozen then
    mismatch.failure = { message = "its partitions are being changed", code = "unavailable", kind = "TRYAGAIN" }
    mismatch.failure.temporary = true
  elseif partition.index > 0 and partition:has_schema(stored.schema) then
    return partition:request("shape", { "copy", stored.settings, stored.features }) --[[@as jobq.BatchedRequest]]
  end
end

---@param router jobq.Router
---@param mismatches jobq.Mismatch[]
return function(router, mismatches)
  local requests, asked, copies, copy_of = {}, {}, {}, {}
  for _, mismatch in ipairs(mismatches) do
    asked[mismatch.partitions] = asked[mismatch.partitions] or ask(mismatch.partitions, requests)
  end
  round_trip(router, requests):receive()
  for _, mismatch in ipairs(mismatches) do
    copy_of[mismatch] = mend(mismatch, asked[mismatch.partitions])
    copies[#copies + 1] = copy_of[mismatch]
  end
  round_trip(router, copies):receive()
  for mismatch, copy in pairs(copy_of) do
    mismatch.failure = copy.failure
  end
end
