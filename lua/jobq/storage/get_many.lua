-- Reads the records of many ids, with one round trip to each node for several hundred of them.
local RoundTrip = require("jobq.net.round_trip")
local locate = require("jobq.storage.locate")
local reads = require("jobq.storage.reads")
local record = require("jobq.storage.record")

local PER_ROUND_TRIP = 500

--- Returns the newest of the records that some requests have found, or nil if one of them failed.
---@param requests jobq.BatchedRequest[]
---@return jobq.Record|false|nil
---@return jobq.Failure?
local function newest(requests)
  local found = false ---@type jobq.Record|false
  for _, request in ipairs(requests) do
    if request.failure then
      return nil, request.failure
    end
    local job = request.replies[1] and record.new(request.replies[1])
    found = job and not (found and (found.enqueued_at or 0) >= (job.enqueued_at or 0)) and job or found
  end
  return found
end

---@param partitions jobq.Partitions
---@param ids string[]
---@return (jobq.Record|false)[]? records
---@return string? message
---@return string? code
return function(partitions, ids)
  local records, count = {}, PER_ROUND_TRIP
  while #records < #ids do
    local scattered, message, code = locate.is_scattered(partitions)
    if scattered == nil then
      return nil, message, code
    end
    local all, by_id = {}, {}
    while #all < count and #records + #by_id < #ids do
      local id, requests = ids[#records + #by_id + 1], {}
      for i, partition in ipairs(scattered and partitions.list or { partitions:of(id) }) do
        requests[i] = partition:request("get", { id })
        all[#all + 1] = requests[i]
      end
      by_id[#by_id + 1] = requests
    end
    RoundTrip(partitions.router, all):receive()
    for _, requests in ipairs(by_id) do
      local job, failure = newest(requests)
      if job == nil then -- A call by itself learns the schema and outlasts a failover. The rest is sent again.
        job, message, code = reads.job(partitions, ids[#records + 1])
        if job == nil then
          return nil, message, code
        end
        records[#records + 1] = job
        -- If the connection was closed, the replies may have been too large.
        count = failure and failure.kind == "connection" and math.ceil(count / 2) or count
        break
      end
      records[#records + 1] = job
    end
  end
  return records
end
