-- A partition's stored settings, which are "name=value" words.
local settings = {}

--- These words are no settings of the user's. They say whether the partition has ever adopted a foreign job, until when
--- it refuses enqueues, how far what an older release stored has been upgraded, when and by how much the clock
--- went back, which exports are reading it, whether anybody watches a job, and for how long and until when it
--- starts no job.
settings.BOOKKEEPING = {
  exports = true,
  watchers = true,
  frozen = true,
  throttled = true,
  throttle = true,
  adopted = true,
  revision = true,
  rewound = true,
  rewound_by = true,
}

---@param text string
---@return table<string, any>
function settings.parse(text)
  local values = {}
  for name, value in text:gmatch("([%w_]+)=(%S+)") do
    values[name] = tonumber(value) or value
  end
  return values
end

---@param text string
---@return string
function settings.without_bookkeeping(text)
  local words = {}
  for word, name in text:gmatch("(([%w_]+)=%S*)") do
    if not settings.BOOKKEEPING[name] then
      words[#words + 1] = word
    end
  end
  return table.concat(words, " ")
end

return settings
