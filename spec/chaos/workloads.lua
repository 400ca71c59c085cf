-- The kinds of work in a chaos run and a soak. Each is a module of workloads/, with a queue of its own.

---@class chaos.Workload
---@field queue string
---@field settings table for q:configure
---@field limits? table of the limiters that its handlers acquire: a `concurrency` for each host, and a `rate` for all
---@field share number of the jobs
---@field most? number jobs a second, for a queue that its limits hold to a rate
---@field new_job fun(feed: chaos.Feed, args: table, options: table): string? fills in a job, and may return its name
---@field send? fun(queue: table, jobs: table[], feed: chaos.Feed): (string|false)[] in place of an enqueue
---@field each? fun(feed: chaos.Feed, queue: table, job: table) follows the enqueue of each job that may be stored
---@field stop? fun(feed: chaos.Feed, client: table) is the last thing that a producer does
---@field after? fun(feed: chaos.Feed, queue: table, job: table) follows the enqueue of a job that was accepted
---@field handle? fun(worker: table, context: chaos.WorkerContext) adds handlers to that of "job"
---@field tend? fun(queue: table) runs between faults, and while the queues drain
---@field begin? fun(queue: table)
---@field finish? fun(queue: table)
---@field check? fun(history: chaos.History, verdict: chaos.Verdict) adds to the checks of checks/
---@field plant? fun(crew: chaos.Crew) breaks what `check` checks, as plants.lua does

---@type chaos.Workload[]
return {
  (require("spec.chaos.workloads.mixed")),
  (require("spec.chaos.workloads.ordered")),
  (require("spec.chaos.workloads.limited")),
  (require("spec.chaos.workloads.limiters")),
  (require("spec.chaos.workloads.workflows")),
  (require("spec.chaos.workloads.orders")),
  (require("spec.chaos.workloads.outbox")),
}
