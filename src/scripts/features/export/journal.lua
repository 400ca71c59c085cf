-- An export reads one state after another, so it could miss a job that moves meanwhile, or meet it twice. While it
-- reads, its journal gets the id of each job that moves. The word `exports` of the settings names the open journals.
local commands = require("store.commands")
local meta = require("store.meta")
local numbers = require("store.numbers")

local journal = {}

local LIFE = "120000" -- A journal ends by itself if its export does not renew it.

---@param call jobq.script.Call
---@param name string
---@return string
function journal.key(call, name)
  return call.keys.base .. "moved:" .. name
end

--- Leaves out of the settings the journals that have ended, and one more.
---@param call jobq.script.Call
---@param closed? string
---@param opened? string
function journal.update_names(call, closed, opened)
  local before, names = call.settings.exports or "", { opened }
  for name in before:gmatch("[^,]+") do
    if name ~= closed and name ~= opened and redis.call("EXISTS", journal.key(call, name)) == 1 then
      names[#names + 1] = name
    end
  end
  if table.concat(names, ",") ~= before then
    meta.change_settings(call, "exports=" .. table.concat(names, ","))
  end
end

---@param call jobq.script.Call
---@param name string
---@return boolean exists
function journal.renew(call, name)
  return redis.call("PEXPIRE", journal.key(call, name), LIFE) == 1
end

--- The empty member makes the key exist. No id is empty.
---@param call jobq.script.Call
---@param name string
function journal.open(call, name)
  redis.call("ZADD", journal.key(call, name), "0", "")
  journal.renew(call, name)
  journal.update_names(call, nil, name)
end

---@param call jobq.script.Call
---@param ids string[]
function journal.note(call, ids)
  local words = {}
  for i, id in ipairs(ids) do
    words[2 * i - 1], words[2 * i] = numbers.digits(call.now + i), id
  end
  for name in call.settings.exports:gmatch("[^,]+") do
    if redis.call("EXISTS", journal.key(call, name)) == 1 then
      commands.variadic("ZADD", journal.key(call, name), words)
    end
  end
end

return journal
