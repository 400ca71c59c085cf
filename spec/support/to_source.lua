-- A table of strings, numbers and booleans as Lua source, for another process or an nginx configuration.
local function to_source(value)
  if type(value) ~= "table" then
    return type(value) == "string" and ("%q"):format(value) or tostring(value)
  end
  local fields = {}
  for name, field in pairs(value) do
    fields[#fields + 1] = ("[%s] = %s"):format(to_source(name), to_source(field))
  end
  return "{ " .. table.concat(fields, ", ") .. " }"
end

return to_source
