-- Reads the records of many ids, with one round trip to each node for several hundred of them.
local RoundTrip = require("jobq.net.round_trip")
local reads = require("jobq.storage.reads")
local record = require("jobq.storage.record")

local PER_ROUND_TRIP = 500

---@param partitions jobq.Partitions
---@param ids string[]
---@return (jobq.Record|false)[]? records
---@return string? message
---@return string? code
return function(partitions, ids)
  local records, count = {}, PER_ROUND_TRIP
  while #records < #ids do
    local requests, before = {}, #records
    for i = 1, math.min(#ids - before, count) do
      requests[i] = partitions:of(ids[before + i]):request("get", { ids[before + i] })
    end
    RoundTrip(partitions.router, requests):receive()
    for i, request in ipairs(requests) do
      if request.failure then -- A call by itself learns the schema and outlasts a failover. The rest is sent again.
        local job, message, code = reads.job(partitions, ids[before + i])
        if job == nil then
          return nil, message, code
        end
        records[before + i] = job
        count = request.failure.kind == "connection" and math.ceil(count / 2) or count -- The replies may be too large.
        break
      end
      records[before + i] = request.replies[1] and record.new(request.replies[1])
    end
  end
  return records
end
