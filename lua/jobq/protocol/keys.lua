-- The names of the keys; docs/format.md says what each holds. A name that ends in a colon is a prefix.
local keys = {}

-- What follows a partition's base in each of its keys.
local SUFFIXES = {
  marker = "job:",
  queue = "queue",
  details = "jobDetails:",
  absent = "absent",
  receipt = "receipt:",
  wake = "wake",
  unblock = "unblock:",
  running = "running",
  leases = "leases",
  lease = "lease:",
  doomed = "doomed",
  returned = "returned",
  heads = "heads",
  listing = "listing",
  rate = "rate",
  delayed = "delayed",
  backoff = "backoff",
  crowded = "crowded:",
  blocked = "blocked",
  followup = "followup:",
  unhandled = "unhandled",
  notices = "notices",
  dead = "dead",
  dead_job = "dead:",
  kept = "kept:",
  finished = "finished:",
  endings = "endings",
  watching = "watching",
  imported = "imported:",
  history = "history:",
  timings = "timings",
  names = "names",
  ticks = "ticks",
  schedule = "schedule:",
  declared = "declared",
  zones = "zones",
  offsets = "offsets",
  adopted = "adopted:",
  aside = "aside",
  native = "native",
}

-- A key's name is made when it is first used, since a call needs few of them.
local LAZY = {
  __index = function(known, name)
    local suffix = SUFFIXES[name]
    known[name] = suffix and known.base .. suffix
    return rawget(known, name)
  end,
}

---@param prefix string
---@return string
function keys.registry(prefix)
  return prefix .. ":queues"
end

--- Returns the key that names a partition to a script, which finds the others from it.
---@param prefix string
---@param tag string the queue's name, followed by "#INDEX.SALT" from the second partition on
---@return string
function keys.meta(prefix, tag)
  return prefix .. ":{" .. tag .. "}:meta"
end

--- Returns a partition's keys by name. `base` is what they start with.
---@param meta string
---@param plain_queue? string|false the queue's name, in the plain layout
---@return table<string, string>
function keys.of(meta, plain_queue)
  local known = { meta = meta, base = meta:sub(1, -5) }
  if plain_queue then
    known.marker = SUFFIXES.marker
    known.queue = plain_queue
    known.details = SUFFIXES.details
  end
  return setmetatable(known, LAZY)
end

---@param character string
---@return string
local function escape(character)
  return character == "%" and "%25" or "%7d"
end

--- Returns the index of a tag's live and dead copies, or of its kept records. Some servers take a hash tag up to a
--- key's last "}", so that is escaped.
---@param base string
---@param tag string
---@param is_kept? any
---@return string
function keys.tag(base, tag, is_kept)
  return base .. (is_kept and "tagged:" or "tag:") .. (tag:find("[%%}]") and tag:gsub("[%%}]", escape) or tag)
end

--- Lists those of a partition's keys that are no prefixes.
---@param of_partition table<string, string>
---@return string[]
function keys.fixed(of_partition)
  local fixed = { of_partition.meta }
  for name, suffix in pairs(SUFFIXES) do
    if suffix:sub(-1) ~= ":" then
      fixed[#fixed + 1] = of_partition[name]
    end
  end
  return fixed
end

return keys
