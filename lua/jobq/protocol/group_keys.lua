-- The keys of a partition's groups; docs/format.md says what each holds. The scripts in src/scripts embed this file
-- too. A name that ends in a colon is a prefix, and a group's name follows it.

---@param meta string
---@return table<string, string>
return function(meta)
  local base = meta:sub(1, -5) .. "group"
  return {
    states = base .. "s",
    all_ready = base .. "ed",
    turns = base .. "_turns",
    timers = base .. "_timers",
    sizes = base .. "_sizes",
    running = base .. "_running",
    parked = base .. "_parked",
    ready = base .. ":",
    timed = base .. "_timed:",
    rate = base .. "_rate:",
  }
end
