-- The keys of a partition's steps and children; docs/format.md says what each holds. The scripts in src/scripts embed
-- this file too. A name that ends in a colon is a prefix.

---@param meta string
---@return table<string, string>
return function(meta)
  local base = meta:sub(1, -5)
  return {
    blocked = base .. "blocked",
    remembering = base .. "remembering",
    outbox = base .. "outbox",
    messages = base .. "messages",
    memory = base .. "memory:",
    family = base .. "family:",
    children = base .. "children:",
  }
end
