-- Every key name; docs/format.md says what each holds. The scripts in src/scripts embed this file too.
local keys = {}

---@param prefix string
---@return string
function keys.registry(prefix)
  return prefix .. ":queues"
end

--- The key that names a partition to a script, which finds the others from it.
---@param prefix string
---@param tag string the queue's name, followed by "#INDEX.SALT" from the second partition on
---@return string
function keys.meta(prefix, tag)
  return prefix .. ":{" .. tag .. "}:meta"
end

--- The keys that many scripts do not need, and so do not spend Redis's time on.
---@param base string
---@return table<string, string>
local function bookkeeping(base)
  return {
    returned = base .. "returned",
    absent = base .. "absent",
    running = base .. "running",
    leases = base .. "leases",
    lease = base .. "lease:",
    unblock = base .. "unblock:",
    doomed = base .. "doomed",
    delayed = base .. "delayed",
    ranked = base .. "ranked",
    heads = base .. "heads",
    crowded = base .. "crowded:",
    listing = base .. "listing",
    unhandled = base .. "unhandled",
    stale = base .. "stale",
    sizes = base .. "sizes",
    expiring = base .. "expiring",
    followups = base .. "followups",
    followup = base .. "followup:",
    cancelling = base .. "cancelling",
    dead = base .. "dead",
    dead_job = base .. "dead:",
    kept = base .. "kept:",
    finished = base .. "finished:",
    endings = base .. "endings",
    rate = base .. "rate",
    ticks = base .. "ticks",
    schedule = base .. "schedule:",
    zones = base .. "zones",
    offsets = base .. "offsets",
    imported = base .. "imported:",
    history = base .. "history:",
    timings = base .. "timings",
    adopted = base .. "adopted:",
    aside = base .. "aside",
    native = base .. "native",
  }
end

--- Names that end in a colon are prefixes.
---@param meta string
---@param plain_queue? string|false the queue's name, in the plain layout
---@return table<string, string>
function keys.of(meta, plain_queue)
  local base, lazy = meta:sub(1, -5), {}
  function lazy.__index(_, name)
    lazy.__index = bookkeeping(base)
    return lazy.__index[name]
  end
  local recipe = plain_queue and "" or base
  return setmetatable({
    marker = recipe .. "job:",
    queue = plain_queue or base .. "queue",
    details = recipe .. "jobDetails:",
    meta = meta,
    receipt = base .. "receipt:",
    wake = base .. "wake",
  }, lazy)
end

--- Lists those of a partition's keys that are no prefixes.
---@param of_partition table<string, string>
---@return string[]
function keys.fixed(of_partition)
  local fixed = { of_partition.meta, of_partition.queue, of_partition.wake }
  for _, key in pairs(bookkeeping(of_partition.meta:sub(1, -5))) do
    fixed[#fixed + 1] = key:sub(-1) ~= ":" and key or nil
  end
  return fixed
end

return keys
