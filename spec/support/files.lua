-- Whole files. One that is missing reads as empty.
local files = {}

function files.read(path)
  local file = io.open(path, "rb")
  local text = file and file:read("*a") or ""
  return file and file:close() and text or ""
end

function files.write(path, text)
  local file = assert(io.open(path, "wb"))
  file:write(text)
  file:close()
  return path
end

return files
