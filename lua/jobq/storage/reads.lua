-- The scripts that read a queue, with their replies under names. On a failure each returns nil, a message and a code.
local core = require("jobq.core")
local cron = require("jobq.util.cron")
local merged_page = require("jobq.storage.merged_page")
local record = require("jobq.storage.record")
local survey = require("jobq.storage.survey")

local reads = {}

local MAX_CURSOR = 8192

---@param partitions jobq.Partitions
---@param id string
---@return jobq.Record|false|nil job false if there is none
---@return string? message
---@return string? code
function reads.job(partitions, id)
  local reply, message, code = partitions:call(id, function(partition)
    return partition:request("get", { id })
  end)
  return reply and record.new(reply), message, code
end

---@param reply table
---@param job jobq.Record
---@return boolean
local function is_enqueued_after(reply, job)
  return (record.new(reply).enqueued_at or 0) > (job.enqueued_at or 0)
end

--- Every copy of an id, in each queue that has one.
---@param queues jobq.Partitions[]
---@param id string
function reads.copies(queues, id)
  local function of(partitions)
    return partitions.list -- A job's group can put it on any of them.
  end
  local function needs(keys)
    return { keys.details .. id, keys.adopted .. id, keys.followup .. id, keys.finished .. id, keys.dead_job .. id }
  end
  return survey.run(queues, { script = "copies", words = { id }, of = of, needs = needs }, function(replies)
    local copies = {}
    for _, entries in ipairs(replies) do
      local is_newer = copies[1] and entries[1] and is_enqueued_after(entries[1][1], copies[1])
      for i, entry in ipairs(entries) do
        local copy = record.verbatim(entry[1])
        copy.stopping = entry[2] == 1
        table.insert(copies, is_newer and i or #copies + 1, copy)
      end
    end
    return copies[1] and copies
  end)
end

---@param partitions jobq.Partitions
function reads.clock(partitions)
  local reply, message, code = partitions:call(nil, function(partition)
    return partition:request("clock")
  end)
  return reply and { now = reply[1] / 1e6, next_tick = reply[2] and reply[2] / 1e6 }, message, code
end

--- One job of each name that the workers have no handler for, by name.
---@param partitions jobq.Partitions
---@return {name: string, id: string}[]?
---@return string? message
---@return string? code
function reads.unhandled(partitions)
  local replies, message, code = partitions:each("unhandled")
  local found, seen = {}, {}
  for _, examples in ipairs(replies or {}) do
    for _, example in ipairs(examples) do
      found[#found + 1], seen[example[1]] = not seen[example[1]] and { name = example[1], id = example[2] } or nil, true
    end
  end
  table.sort(found, function(a, b)
    return a.name < b.name
  end)
  return replies and found, message, code
end

--- The figures of each partition.
---@param partitions jobq.Partitions
function reads.stats(partitions)
  local list, message, code = partitions:each("stats")
  for i, reply in ipairs(list or {}) do
    list[i] = {
      depths = { waiting = reply[1], delayed = reply[2], blocked = reply[10], running = reply[3], dead = reply[4] },
      oldest_age = reply[5] / 1e6,
      workers = reply[6],
      groups = reply[9],
      meta = record.fields(reply[7]),
      timings = record.fields(reply[8]),
    }
  end
  return list, message, code
end

--- What a worker last said on one partition.
---@param entry table from the script
local function to_lease(entry)
  local worker, silence, packed = entry[1], entry[2], entry[3]
  local status = packed and core.unpack(packed) or { jobs = {} }
  local lease = status.about and core.unpack(status.about) or { concurrency = 1 }
  lease.worker = worker
  lease.silence = silence / 1e6
  lease.jobs = status.jobs
  lease.running = status.running or 0
  lease.busy = status.busy
  for _, job in ipairs(lease.jobs) do
    job.age = (job.age + silence) / 1e6
  end
  return lease
end

---@param replies table[]
local function to_leases(replies)
  local leases = {}
  for _, entries in ipairs(replies) do
    for _, entry in ipairs(entries) do
      leases[#leases + 1] = to_lease(entry)
    end
  end
  return leases
end

---@param queues jobq.Partitions[]
function reads.workers(queues)
  local function of(partitions)
    return partitions.list
  end
  local function needs(keys)
    return { keys.leases }
  end
  return survey.run(queues, { script = "workers", of = of, needs = needs }, to_leases)
end

---@param entries table[] from the script
---@return table[] schedules by key
local function to_schedules(entries)
  for i, entry in ipairs(entries) do
    local fields, job = record.fields(entry[3]), core.decode(entry[3])
    local every = tonumber((fields["jobq:timing"] or ""):match("^every (%d+)$"))
    entries[i] = {
      key = entry[1],
      name = job.name,
      args = job.args,
      every = every and every / 1000,
      cron = not every and fields["jobq:given"] or nil,
      tz = cron.zone(fields["jobq:timing"] or ""),
      next_at = entry[2] / 1e6,
    }
  end
  table.sort(entries, function(a, b)
    return a.key < b.key
  end)
  return entries
end

---@param partitions jobq.Partitions
function reads.schedules(partitions)
  local entries, message, code = partitions:call(nil, function(partition)
    return partition:request("schedules")
  end)
  return entries and to_schedules(entries), message, code
end

--- The schedules of each queue that has any, with their arguments verbatim.
---@param queues jobq.Partitions[]
function reads.all_schedules(queues)
  local function of(partitions)
    return { partitions:of() }
  end
  local function needs(keys)
    return { keys.ticks }
  end
  return survey.run(queues, { script = "schedules", of = of, needs = needs }, function(replies)
    return replies[1][1] and core.verbatim(to_schedules, replies[1])
  end)
end

--- Asks for a job's end to be announced. The state is "ended", "live", "unkept" or "not_found".
---@param partitions jobq.Partitions
---@param id string
---@param copy? string which copy of the id is meant, from an earlier reply
---@param deadline? number
---@return {state: string, job?: jobq.Record, cursor: string, copy: string, partition: jobq.Partition}?
---@return string? message
---@return string? code
function reads.watch(partitions, id, copy, deadline)
  local asked
  local reply, message, code = partitions:call(id, function(partition)
    asked = partition
    return partition:request("watch", { id, copy })
  end, "read", deadline)
  if reply and reply[1] == "ended" then
    return { state = "ended", job = record.new(reply[2]) }
  end
  return reply and { state = reply[1], cursor = reply[2], copy = reply[3], partition = asked }, message, code
end

--- Fills a page from the partitions in turn, or merged by time.
--- A cursor is "PARTITION:" and that partition's own cursor.
---@param partitions jobq.Partitions
---@param state string
---@param cursor? string
---@param limit integer
---@param to_record? fun(reply: table): jobq.Record
function reads.page(partitions, state, cursor, limit, to_record)
  cursor = cursor or "0:"
  if not (cursor:find("^%d%d?%d?:$") or cursor:find("^%d%d?%d?:%d+:%d%d?:[%w_.:-]*$")) or #cursor > MAX_CURSOR then
    return nil, "the cursor is not one that list returned", "invalid"
  end
  return partitions:with_schema("read", function(deadline)
    local list, records = partitions.list, {}
    local first, position = cursor:match("^(%d+):(.*)$")
    if list[2] and merged_page.DESCENDING[state] ~= nil then
      return list[1], merged_page.read(partitions, state, position, limit, to_record or record.new)
    end
    for i = tonumber(first) + 1, math.max(#list, tonumber(first) + 1) do
      -- The cursor may name a partition that this client does not know yet. The first then reports the mismatch.
      local partition = list[i] or list[1]
      local reply, message, code =
        partitions.router:call(partition:request("list", { state, position, limit - #records, "" }), deadline)
      if not reply then
        return partition, nil, message, code
      end
      for _, entry in ipairs(list[i] and reply[1] or {}) do
        records[#records + 1] = (to_record or record.new)(entry)
      end
      if list[i] and reply[2] ~= "" then
        return partition, { jobs = records, cursor = (i - 1) .. ":" .. reply[2] }
      elseif #records >= limit and list[i + 1] then
        return partition, { jobs = records, cursor = i .. ":" }
      end
      position = ""
    end
    return list[1], { jobs = records }
  end)
end

return reads
