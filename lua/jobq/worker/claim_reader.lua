-- Takes claims from their fetch to the runner, in order, and reads the details of those that came without them.
local careful_read = require("jobq.worker.careful_read")
local core = require("jobq.core")

---@class jobq.ClaimReader
---@field router jobq.Router
---@field runner jobq.Runner
---@field waiting jobq.Claim[] for the next round trip: to be read, or behind one that is
---@field outranked jobq.Claim[] a queue before theirs had jobs at their fetch, so they wait one round trip more
local ClaimReader = {}
ClaimReader.__index = ClaimReader

--- The claims that go to the runner when a round trip is over.
---@class jobq.Reading
---@field claims jobq.Claim[]
---@field requests table<jobq.Claim, jobq.BatchedRequest> for those that lack their details

---@param router jobq.Router
---@param runner jobq.Runner
---@return jobq.ClaimReader
function ClaimReader.new(router, runner)
  return setmetatable({ router = router, runner = runner, waiting = {}, outranked = {} }, ClaimReader)
end

---@return boolean
function ClaimReader:has_waiting()
  return self.waiting[1] ~= nil
end

--- Gives the runner the claims that have their details, except those behind one that has yet to be read.
function ClaimReader:pass_on()
  while self.waiting[1] and self.waiting[1].details do
    self.runner:add(table.remove(self.waiting, 1))
  end
end

--- Takes the claims of a round trip. Those that were outranked in the one before go behind them.
---@param claims jobq.Claim[]
---@param best_rank number of a queue that turned out to have jobs, and that the round trip did not fetch from
function ClaimReader:add(claims, best_rank)
  local overdue = self.outranked
  self.outranked = {}
  for _, claim in ipairs(claims) do
    table.insert(claim.source.queue.rank > best_rank and self.outranked or self.waiting, claim)
  end
  table.move(overdue, 1, #overdue, #self.waiting + 1, self.waiting)
  self:pass_on()
end

--- Lets the outranked claims go on, when there is nothing to fetch before them.
function ClaimReader:release_outranked()
  self:add({}, math.huge)
end

--- Reads, apart from any round trip, the claims of the sources where a read has lost its connection lately.
---@return table<jobq.Source, jobq.Failure>
function ClaimReader:read_carefully()
  local others, failures = {}, {}
  for _, claim in ipairs(self.waiting) do
    local source = claim.source
    if claim.details or not source:needs_careful_read() then
      table.insert(others, claim)
    elseif not failures[source] then
      local details, failure = careful_read(self.router, claim)
      if details then
        claim:set_details(details)
        source:note_read()
        table.insert(others, claim)
      else
        failures[source] = failure
      end
    end
  end
  self.waiting = others
  self:pass_on()
  return failures
end

--- Adds the reads of the waiting claims to a round trip's requests.
---@param requests jobq.BatchedRequest[]
---@return jobq.Reading
function ClaimReader:begin(requests)
  local reading = { claims = self.waiting, requests = {} }
  self.waiting = {}
  for _, claim in ipairs(reading.claims) do
    if not claim.details then
      local partition = claim.source.partition
      local bytes = core.read_details(claim.ids, partition.keys.details, claim.adopted, partition.keys.adopted)
      local request = { slot = partition.slot, bytes = bytes, count = #claim.ids, reads = true }
      reading.requests[claim] = request
      table.insert(requests, request)
    end
  end
  return reading
end

---@param reading jobq.Reading whose round trip is over
---@param failures table<jobq.Source, jobq.Failure> to add to
function ClaimReader:finish(reading, failures)
  for _, claim in ipairs(reading.claims) do
    local request = reading.requests[claim]
    if not request then
      self.runner:add(claim)
    elseif request.replies then
      claim:set_details(request.replies)
      claim.source:note_read()
      self.runner:add(claim)
    else
      claim.source:note_failed_read(request.failure)
      failures[claim.source] = request.failure
    end
  end
end

return ClaimReader
