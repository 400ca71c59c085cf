---@meta
-- The public API for editors: jobq.testing, jobq.outbox and jobq.web.

---@class jobq.api.CallOptions
---@field id? string
---@field attempt? integer
---@field attempts? integer
---@field meta? table
---@field group? jobq.api.Id
---@field tags? jobq.api.Id[]
---@field cancelled? boolean
---@field stopping? boolean
---@field steps? table<string, any>
---@field signals? table<jobq.api.Id, any>
---@field report? boolean return a jobq.api.CallReport instead

---@class jobq.api.CallReport
---@field result any
---@field message? string
---@field code? string
---@field seconds? number
---@field traceback? string
---@field progress any[]
---@field log? jobq.api.LogLine[]
---@field steps? string[]
---@field undos? {key: string, queue: string, name: string, args: table, opts: jobq.api.JobOptions}[]

---@class jobq.api.Server
---@field url string
---@field port integer
---@field socket string
---@field dir string
---@field pid integer
---@field stop fun(self: jobq.api.Server)
---@field kill fun(self: jobq.api.Server)
---@field restart fun(self: jobq.api.Server)

---@class jobq.api.Enqueued
---@field queue string
---@field id string
---@field name string
---@field args table<string, any>
---@field opts jobq.api.JobOptions
---@field meta? table
---@field group? string
---@field tags? string[]

---@class jobq.api.TestClient: jobq.api.Client
---@field enqueued fun(self: jobq.api.TestClient, queue?: string): jobq.api.Enqueued[]
---@field signals fun(self: jobq.api.TestClient, queue?: string): {queue: string, name: string, value: any}[]

---@class jobq.api.Testing
local testing = {}

--- Starts a private Redis.
---@param options? {config?: table<string, string|number>, command?: string}
---@return jobq.api.Server
function testing.server(options) end

--- Makes a client that records jobs, and never connects.
---@param options? jobq.api.ClientOptions
---@return jobq.api.TestClient
function testing.client(options) end

--- Runs one handler without Redis.
---@param worker jobq.api.Worker
---@param name string
---@param args? table<string, any>
---@param options? jobq.api.CallOptions
---@return any result_or_report
---@return string? message
---@return string? code
---@return number? seconds
function testing.call(worker, name, args, options) end

---@param worker jobq.api.Worker
---@param name string
---@param list table<string, any>[] each job's arguments
---@param options? jobq.api.CallOptions
---@return jobq.api.CallReport[]? reports
---@return string? message
---@return jobq.api.Code? code
function testing.call_batch(worker, name, list, options) end

--- Runs a worker until its queues have no live job, and skips delays.
---@param worker jobq.api.Worker
---@param options? {max_jobs?: integer, timeout?: number}
---@return integer? runs
---@return string? message
---@return jobq.api.Code? code
function testing.drain(worker, options) end

---@param client jobq.api.Client
---@param options? {force?: boolean}
---@return true? ok
---@return string? message
---@return jobq.api.Code? code
function testing.reset(client, options) end

---@class jobq.api.OutboxCallbacks
---@field read fun(limit: integer): table[]?, string? returns the oldest rows, each `{key, line}`
---@field delete fun(keys: any[]): ...
---@field reject fun(key: any, message: string): ...

---@class jobq.api.Outbox
---@field relay fun(client: jobq.api.Client, callbacks: jobq.api.OutboxCallbacks): integer?, string?, string?, integer?

---@class jobq.api.DashboardOptions
---@field client jobq.api.Client
---@field authorize fun(access: "read"|"write"|"metrics"): boolean
---@field writable? boolean
