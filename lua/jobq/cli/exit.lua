-- How a command ends early: it raises a message and an exit status, which jobq.cli reports.
local exit = { OK = 0, FAILURE = 1, MISUSE = 2 }

---@alias jobq.Exit {status: integer, message: string, traceback?: string}

---@param format string
---@param ... any
function exit.fail(format, ...)
  error({ status = exit.FAILURE, message = format:format(...) })
end

---@param format string
---@param ... any
function exit.misuse(format, ...)
  error({ status = exit.MISUSE, message = format:format(...) })
end

--- Passes on the results of a library call, or ends the command with its message.
---@param result any
---@param second? any
---@param code? string
---@return any, any
function exit.unless(result, second, code)
  if not result then
    if code == "invalid" or code == "too_big" then
      exit.misuse("%s", second)
    end
    exit.fail("%s", second)
  end
  return result, second
end

--- A message of the library, with its options spelled as flags.
---@param message string
---@return string
function exit.with_flags(message)
  local spelled = message:gsub("'([%a_.]+)'", function(option)
    return "--" .. option:gsub("[_.]", "-")
  end)
  return (spelled:gsub("options? %-%-", "--"):gsub("math%.huge", "forever"):gsub("or false", "or off"))
end

--- The message handler around a command. What the library calls misuse came from the command line.
---@param raised any
---@return jobq.Exit
function exit.explain(raised)
  if type(raised) == "table" then
    return raised
  end
  local text = tostring(raised)
  local misuse = text:match("^jobq: (.*)") or text:match("^[^\n]-:%d+: jobq: (.*)")
  if misuse then
    return { status = exit.MISUSE, message = exit.with_flags(misuse) }
  elseif text:find("interrupted!$") then -- the interpreter's answer to SIGINT
    return { status = 130, message = "interrupted" }
  end
  return { status = exit.FAILURE, message = text, traceback = debug.traceback(nil, 2) .. "\n" }
end

return exit
