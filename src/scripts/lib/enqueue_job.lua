-- The only code that creates a job. docs/guarantees.md has the table of what an enqueue does with an id.
local STATUS = require("jobq.protocol.letters").STATUS
local clock = require("lib.clock")
local header = require("lib.header")
local marker = require("lib.marker")
local partition = require("lib.partition")
local totals = require("lib.totals")
local variadic = require("lib.variadic")
local waiting = require("lib.waiting")
local keys = partition.keys

local enqueue_job = {}

local COMPACT_VALUE = 64 -- Redis stores a hash compactly while no value is longer than this.

--- What jobs of one kind share: their header, and then the fields of their arguments. `shared` has further fields with
--- their values. The rest is worked out from those once.
---@class jobq.script.Template
---@field [integer] string
---@field shared? string[]
---@field header? jobq.script.Header
---@field group_offset? integer of the group's name among a job's values
---@field words? string[] see words_of

--- A job that is asked for. Once it is created, it is that job.
---@class jobq.script.Request: jobq.script.Job
---@field template jobq.script.Template
---@field values string[] has the arguments' values, from position `first` on
---@field first integer
---@field at? string the enqueue time of an imported job

---@param template jobq.script.Template
---@return jobq.script.Header
local function read_template(template)
  template.header = header.parse(template[1])
  for i = 2, template.header.grouped and #template or 0 do
    template.group_offset = template.group_offset or template[i] == "jobq:group" and i - 2 or nil
  end
  return template.header
end

---@param id string
---@param template jobq.script.Template
---@param values string[]
---@param first integer
---@return jobq.script.Request
local function new_request(id, template, values, first)
  local parsed, key = template.header or read_template(template), keys.details .. id
  local request =
    { id = id, key = key, header = parsed, failures = 0, template = template, values = values, first = first }
  if template.group_offset then
    request.group = values[first + template.group_offset]
  end
  return request
end
enqueue_job.request = new_request

--- Reads a slice that src/redis/slice.c has written: two MessagePack arrays in one string. The first has the templates.
--- The second has, for each job, the position of its template, its id, and its arguments' values.
---@param slice string
---@return jobq.script.Request[]
function enqueue_job.unpack(slice)
  local templates, words = cmsgpack.unpack(slice)
  local requests, count, at = {}, 0, 1
  while words[at] do
    local template = templates[words[at]]
    requests[count + 1] = new_request(words[at + 1], template, words, at + 2)
    count, at = count + 1, at + 1 + #template
  end
  return requests
end

--- Returns the fields and values of a template's hash, with the arguments' values left to be filled in at its end.
---@param template jobq.script.Template
---@return string[]
local function words_of(template)
  -- The enqueue time goes in the header if it fits, because a field of its own costs as much as an argument.
  local stamped = header.with_stamp(template[1], clock.stamp)
  local words = #stamped <= COMPACT_VALUE and { "jobq:job", stamped }
    or { "jobq:at", clock.stamp, "jobq:job", template[1] }
  if partition.plain then
    words[#words + 1], words[#words + 2] = "jobq:queue", partition.name
  end
  for i = 1, template.shared and #template.shared or 0 do
    words[#words + 1] = template.shared[i]
  end
  for i = 2, #template do
    words[#words + 1], words[#words + 2] = template[i], ""
  end
  template.words = words
  return words
end

--- Gives a job the time at which it may start, or else its rank if it needs one. Returns that field and its value.
---@param job jobq.script.Request
---@return string? field
---@return string? value
local function place(job)
  local options = job.header
  if options.delay or options.at or options.debounce then
    job.run_at = require("lib.start_time")(options, clock.now)
  end
  if job.run_at then
    return "jobq:run_at", clock.digits(job.run_at)
  elseif job.group or options.priority ~= 0 then
    job.rank = job.group and require("lib.groups").next_rank(job.group) or clock.rank(clock.unique())
    job.is_new = true
    return "jobq:rank", job.rank
  end
end

--- Writes a job's hash, and counts the job. The caller then makes it wait.
---@param job jobq.script.Request
function enqueue_job.create(job)
  local template, values, options = job.template, job.values, job.header
  local words, from = template.words or words_of(template), job.first
  local last = #words
  for to = last - 2 * #template + 4, last, 2 do
    words[to], from = values[from], from + 1
  end
  if options.is_placed then
    words[last + 1], words[last + 2] = place(job)
  end
  variadic("HSET", job.key, words)
  job.stamp = clock.stamp
  if options.is_placed then
    words[last + 2], words[last + 1] = nil, nil
  end
  if options.expires or options.deadline then
    require("lib.jobs").set(job, {
      expires = options.expires and clock.now + options.expires * 1000,
      deadline = options.deadline and clock.now + options.deadline * 1000,
    })
  end
  if job.restored then
    job.stamp = job.restored.at or job.stamp
    require("lib.jobs").set(job, job.restored)
  end
  totals.add("queued")
end

---@param copy jobq.script.Job
---@param request jobq.script.Request
---@return boolean
function enqueue_job.is_alike(copy, request)
  return copy.header.name == request.header.name and copy.group == request.group
end

--- Decides on a request whose id may have a live copy.
---@param request jobq.script.Request
---@return string? status nil if it is a new job
---@return any is_running
local function meet_copies(request)
  local running = require("lib.running")
  local id, options = request.id, request.header
  local job, is_running = require("lib.jobs").live(id), running.holder(id)
  local followup = (job or is_running) and require("lib.followups").get(id) or nil
  if job and job.broken or followup and followup.broken then
    return STATUS.wrong_type
  elseif is_running and running.is_cancelled(id) then
    job = nil
  end
  -- Stored steps belong to these arguments, until the job has ended.
  local has_begun = is_running or job and job.memory
  if
    job and (job.elsewhere or not enqueue_job.is_alike(job, request))
    or followup and not enqueue_job.is_alike(followup, request)
  then
    return STATUS.conflict
  end
  local copy = followup or not has_begun and job
  if copy and (options.replace or options.debounce) then
    require("lib.replace")(copy, request)
    return STATUS.replaced
  elseif copy or job and (options.until_finished or job.header.until_finished) then
    return STATUS.duplicate
  end
  return nil, has_begun
end

--- Fails if a job's options need a feature that the partition does not have yet.
---@param options jobq.script.Header
function enqueue_job.need_features(options)
  if options.pauses or options.backoff_max or options.deadline then
    require("lib.features").need("retry_options")
  end
  if options.grouped and not partition.group_keys then
    require("lib.features").need("groups")
  end
end

---@class jobq.script.Checked
---@field any_live boolean one of the ids may have a live copy
---@field unmarked? boolean the jobs go without a marker
---@field unlimited? boolean max_waiting does not bind them

--- Reads what a batch has to know before its first write. One command spares most batches a look at each id, and jobs
--- that only join the list need no other key checked.
---@param requests jobq.script.Request[]
---@return jobq.script.Checked
function enqueue_job.check(requests)
  local details, placed = {}, partition.settings.max_waiting
  for i = 1, #requests do
    details[i], placed = requests[i].key, placed or requests[i].header.is_placed
  end
  for i = 1, placed and #requests or 0 do
    enqueue_job.need_features(requests[i].header)
  end
  local any_live = partition.has_adopted and true or redis.call("EXISTS", unpack(details)) > 0
  if any_live or placed then
    require("lib.key_types")()
  else
    partition.read("LLEN", keys.queue)
  end
  if placed and partition.group_keys then
    local names = {}
    for i = 1, #requests do
      names[i] = requests[i].group or false
    end
    require("lib.groups").load(names)
  end
  return { any_live = any_live }
end

---@return number jobs that may still be added under max_waiting
local function find_room()
  if not partition.settings.max_waiting then
    return math.huge
  end
  local due, delayed = waiting.count()
  return partition.share(partition.settings.max_waiting) - due - delayed
end

---@param name string
---@param unplaced table<string, number> by group, the jobs that have been created and do not wait yet
---@return boolean
local function is_group_full(name, unplaced)
  local groups = require("lib.groups")
  local group = groups.get(name)
  local limit = groups.setting(group, "max_waiting")
  return limit ~= nil and group.ready + group.timed + (unplaced[name] or 0) >= limit
end

---@param requests jobq.script.Request[] at most a thousand
---@param checked jobq.script.Checked from enqueue_job.check
---@return string[] statuses
function enqueue_job.batch(requests, checked)
  local statuses, created, seen, any_live, room = {}, {}, {}, checked.any_live, find_room()
  local unplaced = {}
  for i = 1, #requests do
    local request = requests[i]
    local id, options, status, is_running = request.id, request.header, nil, nil
    if seen[id] then -- The copy that this request meets has to be in its place.
      waiting.add(created, "back")
      created, unplaced = {}, {}
    end
    if any_live or seen[id] then
      status, is_running = meet_copies(request)
    end
    local ignores_marker, group = options.replace or options.debounce or checked.unmarked, request.group
    local full = room <= 0 and STATUS.full or group and is_group_full(group, unplaced) and STATUS.group_full
    if not status and not (ignores_marker or marker.take(id, clock.stamp, full and 0 or options.dedup)) then
      status = STATUS.duplicate
    elseif not status and full and not checked.unlimited then
      status = full
    elseif not status and is_running then
      request.key = keys.followup .. id
      redis.call("UNLINK", request.key)
      enqueue_job.create(request)
      require("lib.followups").add(request)
    elseif not status then
      enqueue_job.create(request)
      created[#created + 1] = request
      if group then
        unplaced[group] = (unplaced[group] or 0) + 1
      end
    end
    if status == STATUS.duplicate then
      totals.add("duplicates")
    end
    statuses[i], seen[id], room = status or STATUS.queued, true, status and room or room - 1
  end
  waiting.add(created, "back")
  return statuses
end

return enqueue_job
