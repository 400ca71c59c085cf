-- One partition of a queue: its keys, its slot, and the requests that call a script on it.
local Loader = require("jobq.net.loader")
local core = require("jobq.core")
local keys = require("jobq.protocol.keys")

local SLOTS = 16384
local DAY = 86400000
-- The scripts that return records, and the first smaller reply that each can give.
local FIRST_SMALLER = {
  list = "short",
  list_group = "short",
  get = "brief",
  copies = "brief",
  wait = "brief",
  observe = "brief",
  list_tagged = "short",
}

---@class jobq.Partition
---@field index integer from 0
---@field slot integer
---@field schema string "1 LAYOUT PARTITIONS", which every script compares with the stored field `shape`
---@field address string "INDEX PARTITIONS QUEUE", by which parents and children know it
---@field keys table<string, string>
---@field heads table<string, table>
---@field receipt_life integer milliseconds
---@field terms string[] what follows the keys in every call: the schema with the life of a receipt in milliseconds
local Partition = {}
Partition.__index = Partition

---@param key string
---@return integer
function Partition.slot_of(key)
  return core.crc16(key) % SLOTS
end

--- A request for a script that works on no partition.
---@param script string
---@param slot integer
---@param key_list string[]
---@param words? string[]
---@return jobq.Request
function Partition.bare_request(script, slot, key_list, words)
  local head = { "FCALL", Loader.function_name(script), #key_list }
  return { slot = slot, entry = script, bytes = core.command(head, key_list, words) }
end

--- Partitions are spaced evenly round the slots from the first, so that they use every node.
---@param name string
---@param index integer
---@param count integer
---@return string
local function tag_of(name, index, count)
  local home, salt, tag = Partition.slot_of(name), 0, name
  while math.floor((Partition.slot_of(tag) - home) % SLOTS * count / SLOTS) ~= index do
    tag, salt = ("%s#%d.%d"):format(name, index, salt), salt + 1
  end
  return tag
end

---@param config jobq.Config
---@param name string
---@param index integer
---@param count integer
---@return jobq.Partition
function Partition.new(config, name, index, count)
  local tag = tag_of(name, index, count)
  local k = keys.of(keys.meta(config.prefix, tag), config.layout == "plain" and name)
  local schema = ("1 %s %d"):format(config.layout, count)
  local receipt_life = math.ceil(config.timeout * 2000) + 3000
  return setmetatable({
    index = index,
    slot = Partition.slot_of(tag),
    schema = schema,
    address = ("%d %d %s"):format(index, count, name),
    keys = k,
    heads = {},
    receipt_life = receipt_life,
    terms = { ("%s %.0f"):format(schema, receipt_life) },
  }, Partition)
end

---@param config jobq.Config
---@param address string
---@return jobq.Partition
function Partition.at(config, address)
  local index, count, name = address:match("^(%d+) (%d+) (.+)$")
  return Partition.new(config, name, math.floor(index + 0), math.floor(count + 0))
end

--- Tells whether a stored schema is the assumed one, in either format.
---@param stored any
---@return boolean
function Partition:has_schema(stored)
  return stored == self.schema or stored == "2" .. self.schema:sub(2)
end

---@param script string
---@return table words those of every call of the script, up to its second key
function Partition:head(script)
  local head = self.heads[script]
  if not head then
    head = { "FCALL", Loader.function_name(script), 2, self.keys.meta }
    self.heads[script] = head
  end
  return head
end

---@param script string
---@param words? (string|number)[]
---@param more_words? (string|number)[]
---@return jobq.Request
function Partition:request(script, words, more_words)
  local bytes = core.command(self:head(script), { self.keys.absent }, self.terms, words, more_words)
  local request = { slot = self.slot, entry = script, bytes = bytes }
  request.smaller = FIRST_SMALLER[script] and self:smaller(FIRST_SMALLER[script], script, words, more_words)
  return request
end

--- Returns a function that makes a request for a smaller reply. A third key, which never exists, names the size.
---@param size "short"|"brief" see src/scripts/store/records.lua
---@param script string
---@param words? (string|number)[]
---@param more_words? (string|number)[]
---@return fun(): jobq.Request
function Partition:smaller(size, script, words, more_words)
  return function()
    local k = self.keys
    local head = { "FCALL", Loader.function_name(script), 3, k.meta, k.absent, k.absent .. ":" .. size }
    local request = { slot = self.slot, entry = script, bytes = core.command(head, self.terms, words, more_words) }
    request.smaller = size == "short" and self:smaller("brief", script, words, more_words) or nil
    return request
  end
end

--- A request for a script that stores a receipt, so that sending it twice applies it once.
---@param script string
---@param words (string|number)[]
---@return jobq.Request
function Partition:change(script, words)
  local bytes = core.command(self:head(script), { self.keys.receipt .. core.token() }, self.terms, words)
  return { slot = self.slot, entry = script, bytes = bytes, writes = true }
end

--- Enqueues as many of the encoded jobs from `first` on as one call may take.
---@param encoded_jobs string[]
---@param first integer
---@param entry? string to call in place of `enqueue`
---@return jobq.Request
---@return integer last
function Partition:slice(encoded_jobs, first, entry)
  entry = entry or "enqueue"
  local bytes, last = core.slice(self:head(entry), self.keys.receipt, self.terms, encoded_jobs, first)
  return { slot = self.slot, entry = entry, bytes = bytes, writes = true, confirm = true }, last
end

--- The same with a receipt that lasts a day, so that it can be sent again after an outage. Once it is answered, its
--- `release` gives the receipt the usual life.
---@param encoded_jobs string[]
---@param first integer
---@return jobq.Request
---@return integer last
function Partition:lasting_slice(encoded_jobs, first)
  local prefix, terms = self.keys.receipt, { ("%s %d"):format(self.schema, DAY) }
  local bytes, last = core.slice(self:head("enqueue"), prefix, terms, encoded_jobs, first)
  local receipt = prefix .. bytes:match("^%x+", select(2, bytes:find(prefix, 1, true)) + 1)
  local release = { slot = self.slot, bytes = core.command({ "PEXPIRE", receipt, self.receipt_life }), once = true }
  return { slot = self.slot, entry = "enqueue", bytes = bytes, writes = true, confirm = true, release = release }, last
end

--- The same for the first of some jobs that a workflow makes.
---@param entry string
---@param about string what that entry takes before the jobs
---@param encoded_jobs string[]
---@return jobq.Request
---@return integer last
function Partition:slice_about(entry, about, encoded_jobs)
  local bytes, last = core.slice(self:head(entry), self.keys.receipt, { self.terms[1], about }, encoded_jobs, 1)
  return { slot = self.slot, entry = entry, bytes = bytes, writes = true, confirm = true }, last
end

return Partition
