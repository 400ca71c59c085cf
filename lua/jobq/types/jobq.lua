---@meta
-- The public API for editors: the module, a client and a limiter. docs/api.md says what each call does.
-- These files are never loaded. The classes outside jobq.api describe the inside.

---@alias jobq.api.Id string|integer

--- Later releases may add codes.
---@alias jobq.api.Code string
---| "invalid"
---| "too_big"
---| "conflict"
---| "full"
---| "queue_full"
---| "not_found"
---| "timeout"
---| "auth"
---| "unavailable"
---| "unknown"
---| "unconfirmed"
---| "redis"

--- `{n, per}`, or `{n = 100, per = 60}`.
---@alias jobq.api.Rate [integer, number]|{n: integer, per: number}

---@alias jobq.api.Page {cursor?: string, limit?: integer}

---@class jobq.api.Module
---@field new fun(options?: jobq.api.ClientOptions): jobq.api.Client makes a client, without I/O
---@field fatal fun(message?: any): jobq.api.Outcome for a handler to return: the job is dead at once
---@field retry fun(message: any, seconds: number): jobq.api.Outcome the job has failed, and is retried after that pause
---@field later fun(seconds: number): jobq.api.Outcome the job is put off, without using an attempt
---@field throttle fun(seconds: number): jobq.api.Outcome the job goes back, and its group or queue waits
---@field outcome fun(...: any): "done"|"failed"|"fatal"|"later"|"throttled"|"suspended", string? for middleware
---@field sleep fun(seconds: number): true yields in nginx and under cqueues, and blocks elsewhere
---@field null lightuserdata
---@field version string

--- What a handler returns in place of a result.
---@class jobq.api.Outcome

---@class jobq.api.ClientOptions
---@field url? string
---@field password_file? string
---@field timeout? number seconds for a whole call
---@field prefix? string
---@field layout? "namespaced"|"plain"
---@field log? fun(level: "debug"|"info"|"warn"|"error", message: string)
---@field tls? {ca_file?: string, cert_file?: string, key_file?: string, server_name?: string, verify?: boolean}
---@field sentinel? {name: string, nodes: string[], username?: string, password?: string, password_file?: string}
---@field cluster? string[]
---@field replicas? integer

---@class jobq.api.Request
---@field queue string
---@field name string
---@field args table<string, any>
---@field opts jobq.api.JobOptions

---@class jobq.api.RunningJob
---@field id string
---@field name string
---@field queue string
---@field age number
---@field stuck? boolean

---@class jobq.api.WorkerRecord
---@field id string
---@field host string
---@field pid integer
---@field queues string[]
---@field started_at number
---@field release? string
---@field concurrency integer
---@field running integer
---@field busy number
---@field jobs jobq.api.RunningJob[]
---@field job? jobq.api.RunningJob

---@class jobq.api.Client
local Client = {}

---@param name string
---@param defaults? jobq.api.JobOptions
---@return jobq.api.Queue
function Client:queue(name, defaults) end

--- Adds a function that sees each job before it is encoded.
---@param fn fun(request: jobq.api.Request)
---@return jobq.api.Client
function Client:use(fn) end

---@param options jobq.api.WorkerOptions
---@return jobq.api.Worker
function Client:worker(options) end

--- Makes a limit that every queue shares.
---@param name string
---@param limits {concurrency?: integer, rate?: jobq.api.Rate}
---@return jobq.api.Limiter
function Client:limiter(name, limits) end

---@param tag jobq.api.Id
---@return jobq.api.Tagged
function Client:tagged(tag) end

---@return string[]? names
---@return string? message
---@return jobq.api.Code? code
function Client:queues() end

---@return jobq.api.WorkerRecord[]? workers
---@return string? message
---@return jobq.api.Code? code
function Client:workers() end

--- Enqueues lines from q:prepare.
---@param lines string[]
---@param options? {partial?: boolean}
---@return string[]? ids
---@return any statuses_or_message
---@return any code_or_refusals
function Client:enqueue_prepared(lines, options) end

---@return true
function Client:close() end

---@class jobq.api.Tagged
local Tagged = {}

---@param page? jobq.api.Page
---@return jobq.api.Record[]? records
---@return string? cursor_or_message
---@return jobq.api.Code? code
function Tagged:list(page) end

---@return integer? count
---@return string? message
---@return jobq.api.Code? code
function Tagged:cancel() end

---@class jobq.api.Limiter
---@field name string
local Limiter = {}

--- Grants nothing for that long. 0 lifts it.
---@param seconds number
---@param key? jobq.api.Id
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function Limiter:throttle(seconds, key) end

---@param key? jobq.api.Id
---@return {held: integer, waiting: integer, throttled_until?: number}? stats
---@return string? message
---@return jobq.api.Code? code
function Limiter:stats(key) end
