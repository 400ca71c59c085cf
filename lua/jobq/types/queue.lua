---@meta
-- The public API for editors: a queue and its groups.

---@class jobq.api.JobOptions
---@field id? jobq.api.Id by default it is derived from the job
---@field dedup? number|false seconds for which an equal job is refused; false gives a random id
---@field unique_until? "started"|"finished"
---@field replace? boolean
---@field debounce? number
---@field debounce_max? number
---@field attempts? integer
---@field backoff? number|number[]
---@field backoff_max? number
---@field timeout? number
---@field delay? number
---@field at? number Unix seconds
---@field expires? number
---@field deadline? number
---@field priority? integer the higher goes first
---@field group? jobq.api.Id
---@field keep? number seconds for which the finished record stays
---@field meta? table
---@field tags? jobq.api.Id[]

--- `{name, args, options}`.
---@alias jobq.api.NewJob {[1]: string, [2]: table<string, any>?, [3]: jobq.api.JobOptions?}

---@alias jobq.api.Status "queued"|"duplicate"|"replaced"

--- `false` clears a setting.
---@class jobq.api.Settings
---@field rate? jobq.api.Rate|false
---@field concurrency? integer|false
---@field max_waiting? integer|false
---@field group_rate? jobq.api.Rate|false
---@field group_concurrency? integer|false
---@field group_max_waiting? integer|false
---@field ordered? boolean
---@field max_dead? integer|false
---@field dead_ttl? number|false
---@field foreign? "details"|"bare"|"none"|false
---@field foreign_options? jobq.api.JobOptions|false
---@field partitions? integer|false

---@class jobq.api.GroupSettings
---@field rate? jobq.api.Rate|false
---@field concurrency? integer|false
---@field max_waiting? integer|false
---@field weight? integer|false

---@class jobq.api.Schedule
---@field name string
---@field args? table<string, any>
---@field opts? jobq.api.JobOptions
---@field every? number
---@field cron? string
---@field tz? string

---@class jobq.api.Queue
---@field name string
local Queue = {}

---@param name string
---@param args? table<string, any>
---@param options? jobq.api.JobOptions
---@return string? id
---@return jobq.api.Status|string status_or_message
---@return jobq.api.Code? code
---@return string? possible_id after `unknown` and `unconfirmed`
function Queue:enqueue(name, args, options) end

---@param jobs jobq.api.NewJob[]
---@return string[]? ids
---@return any statuses_or_message
---@return jobq.api.Code? code
---@return string[]? ids after a refusal
---@return (jobq.api.Status|"unknown"|false)[]? statuses
function Queue:enqueue_many(jobs) end

--- In nginx this does not wait.
---@param name string
---@param args? table<string, any>
---@param options? jobq.api.JobOptions
---@return string? id
---@return string? message
---@return jobq.api.Code? code
function Queue:enqueue_later(name, args, options) end

--- Returns the id that `enqueue` would derive, without I/O.
---@param name string
---@param args? table<string, any>
---@param options? jobq.api.JobOptions
---@return string? id
---@return string? message
---@return jobq.api.Code? code
function Queue:id(name, args, options) end

--- Returns a line for an outbox.
---@param name string
---@param args? table<string, any>
---@param options? jobq.api.JobOptions
---@return string? line
---@return string? message
---@return jobq.api.Code? code
function Queue:prepare(name, args, options) end

---@param name jobq.api.Id
---@param value? any
---@param options? {ttl?: number}
---@return "sent"|"duplicate"|nil status
---@return string? message
---@return jobq.api.Code? code
function Queue:signal(name, value, options) end

---@param id jobq.api.Id
---@return jobq.api.Record? record
---@return string? message
---@return jobq.api.Code? code
function Queue:get(id) end

---@param ids jobq.api.Id[]
---@return (jobq.api.Record|false)[]? records
---@return string? message
---@return jobq.api.Code? code
function Queue:get_many(ids) end

--- Returns the record once the job is done. The job needs the option `keep`.
---@param id jobq.api.Id
---@param timeout number
---@return jobq.api.Record? record
---@return string? message
---@return jobq.api.Code? code
function Queue:wait(id, timeout) end

--- Iterates over the job's changes until it has ended.
---@param id jobq.api.Id
---@param timeout number
---@return (fun(): jobq.api.Record?, string?, jobq.api.Code?)? iterator
---@return string? message
---@return jobq.api.Code? code
function Queue:watch(id, timeout) end

---@param id jobq.api.Id
---@return jobq.api.LogLine[]? lines
---@return string? message
---@return jobq.api.Code? code
function Queue:log(id) end

---@param state jobq.api.State
---@param page? jobq.api.Page
---@return jobq.api.Record[]? records
---@return string? cursor_or_message
---@return jobq.api.Code? code
function Queue:list(state, page) end

--- Says why a job has not started.
---@param id jobq.api.Id
---@return jobq.api.Link[]? links
---@return string? message
---@return jobq.api.Code? code
function Queue:explain(id) end

---@param id jobq.api.Id
---@param page? jobq.api.Page
---@return {queue: string, id: string, state: jobq.api.State|"lost"}[]? children
---@return string? cursor_or_message
---@return jobq.api.Code? code
function Queue:children(id, page) end

---@param id jobq.api.Id
---@param key string
---@return any value
---@return string? signal_or_message
---@return jobq.api.Code? code
function Queue:checkpoint(id, key) end

---@return jobq.api.Stats? stats
---@return string? message
---@return jobq.api.Code? code
function Queue:stats() end

---@param page? jobq.api.Page
---@return jobq.api.GroupRecord[]? groups
---@return string? cursor_or_message
---@return jobq.api.Code? code
function Queue:groups(page) end

--- It returns nil only for a name that no group can have.
---@param name jobq.api.Id
---@return jobq.api.Group group
---@return string? message
---@return jobq.api.Code? code
function Queue:group(name) end

---@param key string
---@param spec jobq.api.Schedule
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:schedule(key, spec) end

---@param key string
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:unschedule(key) end

---@return jobq.api.ScheduleRecord[]? schedules
---@return string? message
---@return jobq.api.Code? code
function Queue:schedules() end

---@param id jobq.api.Id
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:cancel(id) end

--- Gives a dead job a new set of attempts.
---@param id jobq.api.Id
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:retry(id) end

---@param filter? {name?: string, error?: string}
---@return integer? count
---@return any skipped_or_message
---@return jobq.api.Code? code
function Queue:retry_dead(filter) end

--- Makes a delayed job due now.
---@param id jobq.api.Id
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:promote(id) end

---@param filter? {name?: string, error?: string}
---@return integer? count
---@return any skipped_or_message
---@return jobq.api.Code? code
function Queue:promote_all(filter) end

--- Removes an id's dead and kept records.
---@param id jobq.api.Id
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:delete(id) end

--- Removes an id's marker, so that an equal job is taken again.
---@param id jobq.api.Id
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:forget(id) end

---@param state "waiting"|"delayed"|"blocked"|"dead"
---@return integer? count
---@return string? message
---@return jobq.api.Code? code
function Queue:purge(state) end

---@param options? {drop_undos?: boolean}
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:destroy(options) end

---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:pause() end

---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:resume() end

---@param settings jobq.api.Settings
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Queue:configure(settings) end

---@class jobq.api.Group
---@field name string
local Group = {}

---@return jobq.api.GroupStats? stats
---@return string? message
---@return jobq.api.Code? code
function Group:stats() end

---@param page? jobq.api.Page
---@return jobq.api.Record[]? records
---@return string? cursor_or_message
---@return jobq.api.Code? code
function Group:list(page) end

---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Group:pause() end

---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Group:resume() end

---@return integer? count
---@return string? message
---@return jobq.api.Code? code
function Group:purge() end

---@param overrides jobq.api.GroupSettings
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Group:configure(overrides) end
