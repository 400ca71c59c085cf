-- The features, in the order in which their hooks are called. features/hooks.lua says what each hook is for.
local adopted = require("features.foreign.adopted")
local groups = require("features.groups.hooks")
local intake = require("features.foreign.intake")
local schedules = require("features.schedules.hooks")
local workflow = require("features.workflow.hooks")

---@class jobq.script.Feature
---@field name? string in the partition's stored list; its hooks are on from then on
---@field options? string[] the options of a job, or the settings, that add that name
---@field is_used? fun(partition: jobq.script.Partition): any for a feature with no name
---@field job_fields? table<string, string> the fields of a job's hash that it reads, by their names in a job
---@field hooks? {on: jobq.script.Hooks}

---@param partition jobq.script.Partition
---@return any
local function accepts_foreign_jobs(partition)
  return (partition.settings.foreign or partition.is_plain) and partition.settings.foreign ~= "none"
end

---@param partition jobq.script.Partition
---@return any
local function may_have_adopted_jobs(partition)
  return partition.settings.adopted or accepts_foreign_jobs(partition)
end

--- Schedules have no name in the list. Their hooks run only at the upkeep.
---@return true
local function always()
  return true
end

---@type jobq.script.Feature[]
local features = {
  { name = "retry_options", options = { "pauses", "backoff_max", "deadline" } },
  { name = "foreign_options", options = { "foreign_options" } },
  { is_used = always, hooks = schedules },
  { name = "groups", options = { "grouped" }, job_fields = { group = "jobq:group" }, hooks = groups },
  { name = "steps", job_fields = { checkpoints = "jobq:memory" }, hooks = workflow },
  { is_used = may_have_adopted_jobs, hooks = adopted },
  { is_used = accepts_foreign_jobs, hooks = intake },
}

return { all = features }
