-- The features that upgrade a queue to format 2, because a worker that does not know them would get them wrong. A
-- queue stores the names of those that it uses, with spaces between. The scripts in src/scripts embed this file too.
local features = {}

-- stylua: ignore
local KNOWN = {
  groups = true, steps = true, signals = true, undos = true, tags = true, zones = true, retry_options = true,
  foreign_options = true, limiters = true,
}

--- Returns the first of the names that this release does not know.
---@param names string
---@return string?
function features.find_unknown(names)
  for name in names:gmatch("%S+") do
    if not KNOWN[name] then
      return name
    end
  end
end

return features
