-- The traceback of a handler's error, without the worker's own frames below the handler.
-- Lua 5.4's debug.traceback searches every loaded module for each frame's name, which costs more than all the rest of a
-- failed job.
local MAX_FRAMES = 30

---@param frame table from debug.getinfo
---@return string
local function describe(frame)
  local place = frame.currentline > 0 and frame.short_src .. ":" .. frame.currentline or frame.short_src
  if frame.name then
    return ("\t%s: in function '%s'"):format(place, frame.name)
  elseif frame.what == "Lua" then
    return ("\t%s: in function <%s:%d>"):format(place, frame.short_src, frame.linedefined)
  end
  return ("\t%s: in %s"):format(place, frame.what == "main" and "main chunk" or "?")
end

---@param first integer the level to start at, as the caller would give it to debug.traceback
---@return string
return function(first)
  local lines = { "stack traceback:" }
  for level = first + 1, first + MAX_FRAMES do
    local frame = debug.getinfo(level, "Sln")
    if not frame then
      return table.concat(lines, "\n")
    elseif frame.source:find("/worker/drivers/", 1, true) then
      return table.concat(lines, "\n", 1, math.max(#lines - 1, 1)) -- The last is the driver's protected call.
    end
    lines[#lines + 1] = describe(frame)
  end
  return table.concat(lines, "\n") .. "\n\t..."
end
