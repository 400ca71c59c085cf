---@param path string
---@return string? bytes
---@return string? problem which names the path
return function(path)
  local file, problem = io.open(path, "rb")
  if not file then
    return nil, problem
  end
  local bytes, unreadable = file:read("*a")
  file:close()
  return bytes, unreadable and path .. ": " .. unreadable
end
