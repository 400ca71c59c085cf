-- A value as text that tells apart whatever Lua can: 1 and 1.0, 0.0 and -0.0, and the last bit of a float.
local function exact(value)
  if type(value) == "table" then
    local entries = {}
    for key, item in pairs(value) do
      entries[#entries + 1] = exact(key) .. "=" .. exact(item)
    end
    table.sort(entries)
    return "{" .. table.concat(entries, ",") .. "}"
  elseif type(value) == "number" and not (math.type and math.type(value) == "integer") then
    return value ~= value and "nan" or ("float %.17g"):format(value)
  end
  return type(value) == "string" and ("%q"):format(value) or tostring(value)
end

return exact
