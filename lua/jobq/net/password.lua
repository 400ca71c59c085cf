-- The password of a login, which may be in a file so that it can be rotated.
local read_file = require("jobq.util.read_file")

--- A file holds the password alone. A byte order mark and line ends after it, as editors leave them, are ignored.
---@param login jobq.Login
---@return string? password
---@return string? problem
return function(login)
  local path = login.password_file
  if not path then
    return login.password
  end
  local text, problem = read_file(path)
  local password = text and text:gsub("^\239\187\191", ""):match("^([^\r\n]*)%s*$")
  if text and text:find("%z") then
    problem = path .. " looks like UTF-16: save it as UTF-8"
  elseif text and (password or "") == "" then
    problem = path .. (password and " is empty" or " has more than one line")
  end
  return not problem and password or nil, problem and "cannot use password_file " .. problem
end
