-- A worker's sync on the wire. Each way has a few MessagePack values in a fixed order, and a map of the fields that are
-- seldom there, or false. A map costs Redis four times as much for each field.
local sync = {}

--- What a worker asks of src/scripts/entries/sync.lua. It seldom changes, so Redis remembers what it has decoded.
---@class jobq.SyncRequest
---@field worker string
---@field lease number milliseconds
---@field renews boolean its lease has to be extended; otherwise that was done a moment ago
---@field interval number milliseconds until its next sync, at most
---@field may_recover? boolean it has reached Redis for a whole lease, so the others have had time to come back
---@field shared? boolean it may be running other jobs beside those that it holds here
---@field renewing? boolean it does not know `shared`, which stays as it is
---@field asks_born? boolean it has had no reply from this partition yet
---@field awaits_returns? boolean it is a burst, which has to know of jobs that may be about to become ready again
---@field unblock? boolean its blocked BLPOP has to end
---@field leaving? boolean it gives up its lease
---@field throttle? number milliseconds for which the partition is to start nothing
---@field want number jobs to claim; this field and the following are absent if it claims none
---@field need number of those, how many can start at once
---@field holding number jobs that it holds here and has not finished
---@field run_length? number how many consecutive jobs of an ordered group it can take, for a batch handler
---@field needs_details? boolean a limit keeps it from fetching ahead, and a read of details would take it long
---@field start_within number milliseconds that it needs to start a job, under a rate limit
---@field job_time number microseconds that it needs beyond that, for each job that it claims ahead of `need`

---@class jobq.SyncReply
---@field now number Redis's time
---@field born? string at times: when a worker first saw this partition. Another value means that Redis has lost it
---@field results table<integer, string> by number, for each claim of the report; "" if the lease on it was lost
---@field ids? string[] those of the new claim
---@field details? string[][] of a small claim: the fields and values of each job's hash, and none if that is gone
---@field adopted? table<integer, boolean> the positions of those that are adopted foreign jobs
---@field notices? string[] failures that their own workers could not announce; see src/scripts/store/notices.lua
---@field ordered? boolean the queue is
---@field start_by? number a job of the claim that has not started by this time has to be handed back
---@field ready number jobs that are left, if the limits allow any
---@field limited? boolean jobs are left, and the limits of the queue or of their groups allow none
---@field wait number microseconds until there may be more
---@field sooner? number a feature wants the next sync after so many microseconds
---@field watch? string a key to which other programs may push jobs
---@field returning? boolean|number jobs may be about to become ready again
---@field zones? string[] time zones whose offsets the worker has to store again
---@field messages? boolean it has some for other partitions that are due
---@field limiters? "used"|"waiting" its jobs use limiters; some of them wait for one, or have just stopped
---@field recovered? number jobs taken back from workers that are gone

--- Returns a request's values. The caller packs them one after another, without a list around them.
---@param request jobq.SyncRequest
---@return any[]
function sync.write_request(request)
  local rare = {
    renewing = request.renewing,
    asks_born = request.asks_born,
    awaits_returns = request.awaits_returns,
    unblock = request.unblock,
    leaving = request.leaving,
    throttle = request.throttle,
    run_length = request.run_length,
    needs_details = request.needs_details,
  }
  return {
    request.worker,
    request.lease,
    request.renews,
    request.interval,
    request.may_recover or false,
    request.shared or false,
    request.want or false,
    request.need or false,
    request.holding or false,
    request.start_within or false,
    request.job_time or false,
    next(rare) and rare or false,
  }
end

--- Takes those values.
---@return jobq.SyncRequest
function sync.read_request(worker, lease, renews, interval, may_recover, shared, ...)
  local want, need, holding, within, job_time, rare = ...
  local request = {
    worker = worker,
    lease = lease,
    renews = renews,
    interval = interval,
    may_recover = may_recover,
    shared = shared,
    want = want,
    need = need,
    holding = holding,
    start_within = within,
    job_time = job_time,
  }
  if rare then
    for name, value in pairs(rare) do
      request[name] = value
    end
  end
  return request
end

--- Reads a reply. After its fixed values it has three for each reported claim: its number, its results, and false.
---@param values any[]
---@return jobq.SyncReply
function sync.read_reply(values)
  local reply = values[5] or {}
  reply.now = values[1]
  reply.ready = values[2]
  reply.wait = math.min(values[3], reply.sooner or math.huge)
  reply.ids = values[4] or nil
  reply.details = values[6] or nil
  reply.results = {}
  for at = 7, #values, 3 do
    reply.results[values[at]] = values[at + 1]
  end
  return reply
end

return sync
