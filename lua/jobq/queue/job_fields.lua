-- An encoded job as the fields of a JSON line, and back.
local core = require("jobq.core")
local job_options = require("jobq.util.job_options")

local job_fields = {}

local BESIDE_OPTIONS = { "id", "meta", "tags", "group" }

--- Decodes a job as a worker would.
---@param words string[] those of an encoded job; the list is changed
---@return table
function job_fields.decode(words)
  words[1] = "jobq:job" -- in place of the id, before the header
  return core.decode(words)
end

---@param header string
---@param option string its letter in protocol/options.lua, and its value
---@return boolean
local function has_option(header, option)
  return header:find("^[^|]*|[^|]*|[^|]*" .. option) ~= nil
end

--- Tells whether a job with a group was given no `id`, `dedup` or `debounce`.
---@param header string
---@return boolean
function job_fields.is_in_turn(header)
  return has_option(header, "o1")
end

---@param words string[] those of an encoded job; the list is changed
---@return {name: string, args: table, opts?: table, meta?: table, tags?: string[], group?: string}
function job_fields.write(words)
  local job = core.verbatim(job_fields.decode, words)
  if has_option(words[2], "w0") then -- With `replace`, a delay of 0 moves the start.
    job.opts.delay = 0
  end
  local opts = job_options.write(job.opts)
  return { name = job.name, args = job.args, opts = opts, meta = job.meta, tags = job.tags, group = job.group }
end

--- Returns the options with which a line's job is encoded.
---@param line table
---@return table? options
---@return string? problem
function job_fields.read_options(line)
  if not line.opts then
    return { id = line.id, meta = line.meta, tags = line.tags, group = line.group }
  end
  local options = job_options.read(line.opts)
  for _, name in ipairs(BESIDE_OPTIONS) do
    if options[name] ~= nil then
      return nil, ('"%s" belongs beside "opts", not in it'):format(name)
    end
    options[name] = line[name]
  end
  return options
end

return job_fields
