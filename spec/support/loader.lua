-- The two forms in which jobq's code runs in Redis. With JOBQ_LOADER=script, the specs' servers have no FCALL.
local merged = require("spec.support.merged")

local loader = { IS_SCRIPT_FORCED = os.getenv("JOBQ_LOADER") == "script" }

local function ask(server, ...)
  return require("spec.support.lab").ask(server, ...)
end

--- Returns a server's directives, with what the run asks for.
function loader.config(config)
  return merged(config or {}, loader.IS_SCRIPT_FORCED and { ["rename-command FCALL"] = '""' } or {})
end

function loader.has_functions(server)
  local _, message = ask(server, "FCALL", "nothing", 0)
  return message:find("Function not found", 1, true) ~= nil
end

--- Makes a server forget the code in both forms. Redis 6.2 and replicas refuse the second command.
function loader.flush(server)
  assert(ask(server, "SCRIPT", "FLUSH"))
  ask(server, "FUNCTION", "FLUSH")
end

--- Counts the calls that a server has run in either form.
function loader.count_calls(server)
  local stats, count = assert(ask(server, "INFO", "commandstats")), 0
  for _, command in ipairs({ "evalsha", "fcall" }) do
    count = count + (tonumber(stats:match("cmdstat_" .. command .. ":calls=(%d+)")) or 0)
  end
  return count
end

--- Returns a Lua pattern for the bytes of an entry's call in either form.
function loader.pattern(entry)
  return "[_%c]" .. entry .. "%c%c"
end

--- Tells whether a command's words call an entry.
function loader.is_call(words, entry)
  return words[1] == "FCALL" and words[2]:find("_" .. entry .. "$") ~= nil
    or words[1] == "EVALSHA" and words[#words] == entry
end

return loader
