-- job:await(key, jobs, options)
local Checkpoints = require("jobq.worker.workflow.checkpoints")
local awaited = require("jobq.queue.awaited")
local check = require("jobq.util.check")
local children = require("jobq.worker.workflow.children")
local log = require("jobq.util.log")

local OPTIONS = { partial = check.boolean }
local NEW_KEY = "to await other children, use a new key"

--- Returns the children's keys in order, if they are named.
---@param call jobq.WorkflowCall
---@param jobs table
---@return string[]?
local function read_keys(call, jobs)
  local keys, count = {}, 0
  for key in next, jobs do
    count = count + 1
    keys[#keys + 1] = type(key) == "string" and key or nil
  end
  if keys[1] and #keys < count then
    call:refuse("the children must be a list, or all have names as keys")
  end
  table.sort(keys)
  return keys[1] and keys
end

--- Refuses children whose results would be those of other jobs. Returns the keys in their stored order.
---@param call jobq.WorkflowCall
---@param jobs table
---@param stored jobq.Shape
---@return string[]?
local function check_replay(call, jobs, stored)
  local positions = {}
  for position, key in ipairs(stored.keys or {}) do
    positions[key] = position
  end
  for key, job in next, jobs do
    local is_named = type(key) == "string"
    local name = stored.names[is_named and positions[key] or key]
    if (is_named or stored.keys) and not positions[key] then
      call:refuse("an earlier run had no child %s; %s", children.label(key), NEW_KEY)
    elseif name and type(job) == "table" and job[1] ~= name then
      call:refuse("child %s was the job '%s' in an earlier run; %s", children.label(key), log.printable(name), NEW_KEY)
    end
  end
  return stored.keys
end

--- Enqueues an await's children. Only the store of jobq.testing has their results at once.
---@param call jobq.WorkflowCall
---@param jobs table
---@param keys? string[]
---@param partial? boolean
---@return jobq.Awaited
local function send(call, jobs, keys, partial)
  local workflow, store = call.workflow, call.store
  local batch, problem = children.encode(workflow.job, jobs, keys, store:family(call.key), workflow.hooks)
  if not batch then
    return call:refuse("%s", problem) --[[@as jobq.Awaited]]
  end
  for _, child in ipairs(batch.in_ancestors_groups) do
    if call:unless_ended(store:is_ordered(child.queue)) then
      local why = "child %s: the ordered group '%s' is invalid for it, since it would wait behind its ancestor for ever"
      call:refuse(why, child.label, log.printable(child.group))
    end
  end
  call:stop(store:prepare())
  batch.key = call.key
  batch.partial = partial or nil
  return call:unless_ended(store:await(batch))
end

---@param call jobq.WorkflowCall
---@param ended jobq.Awaited
---@param keys? string[]
local function refuse_failures(call, ended, keys)
  local first = ended.failures[1]
  local format = "%d of %d children failed; the first, %s of queue %s, is %s%s"
  local subject = keys and ("%s or %s"):format(children.label(keys[first.position]), first.id) or first.id
  local cause = first.error ~= "" and ": " .. first.error or ""
  call:refuse(format, #ended.failures, #ended.results, subject, ended.first_queue, first.state, cause)
end

---@param call jobq.WorkflowCall
---@param jobs table
---@param options? {partial?: boolean}
---@return table results
---@return table? errors
return function(call, jobs, options)
  local partial = call:check_options(options, OPTIONS).partial
  if type(jobs) ~= "table" then
    call:refuse("the children must be a list, got %s", type(jobs))
  end
  local entry, keys, ended = call.entry, read_keys(call, jobs), nil
  if entry then
    local count = keys and #keys
    keys = check_replay(call, jobs, call:unless_ended(call.store:shape(entry)))
    ended = call:unless_ended(call.store:awaited(entry, partial))
    if not ended and (next(jobs) == nil or keys and #keys ~= count) then
      call:refuse("%s", Checkpoints.REFUSALS.changed)
    end
  elseif next(jobs) == nil then
    ended = { results = {}, failures = {} }
  end
  ended = ended or send(call, jobs, keys, partial)
  if ended.overflow then
    call:refuse("with its children's results, %s", Checkpoints.REFUSALS.bytes)
  elseif ended.failures[1] and not partial then
    refuse_failures(call, ended, keys)
  end
  local results, errors = awaited.by_key(ended, keys)
  if partial then
    return results, errors
  end
  return results
end
