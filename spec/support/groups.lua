-- What the specs of groups share.
local merged = require("spec.support.merged")

local groups = {}

--- Enqueues jobs from words such as "a1 a2 b1 -1": the letter is the group, a dash is none, and the word is the id.
function groups.fill(queue, words, options)
  local jobs = {}
  for id in words:gmatch("%S+") do
    jobs[#jobs + 1] = { "job", {}, merged({ id = id, group = id:match("^%a+"), dedup = 0 }, options) }
  end
  return assert(queue:enqueue_many(jobs))
end

--- The keys of groups, apart from rates' histories and latest requests, which run out by themselves.
function groups.keys(lab)
  local found = {}
  for _, key in ipairs(lab:keys("*}:group*")) do
    found[#found + 1] = lab:redis("PTTL", key) == -1 and key or nil
  end
  return found
end

return groups
