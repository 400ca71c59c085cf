-- The list of features. features/hooks.lua says what each hook is for.
local adopted = require("features.foreign.adopted")
local export = require("features.export.hooks")
local groups = require("features.groups.hooks")
local intake = require("features.foreign.intake")
local limiters = require("features.limiters.hooks")
local schedules = require("features.schedules.hooks")
local tags = require("features.tags.hooks")
local watch = require("features.watch.hooks")
local workflow = require("features.workflow.hooks")

local features = {}

--- For an option of a job, a setting, or a field of an imported job, the name that its first use adds to a partition's
--- stored list.
features.NAME_BY_OPTION = {
  pauses = "retry_options",
  backoff_max = "retry_options",
  deadline = "retry_options",
  foreign_options = "foreign_options",
  grouped = "groups",
  tagged = "tags",
  parent = "steps",
}

--- Returns the hooks of each feature, or false if a partition does not use it. Hooks are called in this order.
---@param partition jobq.script.Partition
---@return (jobq.script.Hooks|false|nil)[]
function features.hooks_of(partition)
  local stored, settings = partition.features, partition.settings
  local accepts_foreign = (settings.foreign or partition.is_plain) and settings.foreign ~= "none"
  return {
    schedules, -- Its hooks run only at the upkeep, and for an operator.
    stored.groups and groups or false,
    stored.steps and workflow or false,
    (settings.adopted or accepts_foreign) and adopted or false,
    accepts_foreign and intake or false,
    stored.limiters and limiters or false,
    stored.tags and tags or false,
    settings.watchers and watch or false,
    settings.exports and export or false,
  }
end

return features
