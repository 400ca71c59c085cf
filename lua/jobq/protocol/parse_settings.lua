-- Reads a queue's stored settings, which are "name=value" words. The scripts in src/scripts embed this file too.

---@param text string
---@param settings? table the table to add them to
---@return table<string, any>
return function(text, settings)
  settings = settings or {}
  for name, value in text:gmatch("([%w_]+)=(%S+)") do
    settings[name] = tonumber(value) or value
  end
  return settings
end
