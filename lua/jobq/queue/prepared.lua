-- A prepared job: a line of JSON that the caller stores in a transaction of its own. docs/api.md describes the line.
local check = require("jobq.util.check")
local core = require("jobq.core")
local enqueue = require("jobq.queue.enqueue")
local exact_json = require("jobq.util.exact_json")
local job_fields = require("jobq.queue.job_fields")
local json = require("jobq.util.json")
local log = require("jobq.util.log")

local prepared = { methods = {} }

local MAX_TOKEN, ID_DIGITS = 128, 32
local MAX_LINE_BYTES = 128 * 1024 * 1024 -- An escape takes six bytes for one.

-- The type of each key's value. The encoder checks those that are `true` here.
-- stylua: ignore
local TYPES = {
  queue = "string", token = "string", name = "string", id = true, group = true, derived = "boolean",
  args = "table", opts = "table", meta = "table", tags = "table",
  state = "string", reason = "string", attempt = "number", enqueued_at = "number", run_at = "number",
  expires_at = true, deadline_at = true, replaced_at = true,
}
local EXPECTED = { string = "a string", boolean = "true or false", table = "an object", number = "a number" }

---@class jobq.PreparedJob
---@field queue string
---@field id string
---@field token string
---@field encoded_job string without its token

---@param self jobq.Queue
---@param name string
---@param args? table
---@param options? table
---@return string? line
---@return string? message
---@return string? code
function prepared.methods.prepare(self, name, args, options)
  local id, encoded_job, code = enqueue.encode(self, name, args, options)
  if not id then
    return nil, encoded_job, code
  end
  local words = core.job_words(encoded_job)
  local line = job_fields.write(words) --[[@as table]]
  line.queue = self.name
  line.token = core.token()
  line.id = id
  line.derived = job_fields.is_in_turn(words[2]) or nil
  return json.encode_ascii(exact_json.write(line))
end

--- Checks the types of a line's values, and drops those that are null.
---@param line table
---@return string? problem
local function check_types(line)
  for key, value in next, line do
    local expected = TYPES[key]
    if type(value) == "userdata" then
      value = not rawequal(value, core.null) and exact_json.unbox(value) or nil
      line[key] = value
    end
    if not expected then
      return ('unknown key "%s"'):format(log.printable(tostring(key):sub(1, 60)))
    elseif type(value) ~= expected and expected ~= true and type(value) ~= "nil" then
      return ('"%s" must be %s'):format(key, key == "tags" and "a list" or EXPECTED[expected])
    end
  end
end

---@param line table
---@return string? problem
local function check_keys(line)
  if not check.name[2](line.queue) then
    return '"queue" must be ' .. check.name[1]
  elseif not (line.token and #line.token <= MAX_TOKEN and line.token:find("^[A-Za-z0-9_.:-]+$")) then
    return '"token" must be 1 to 128 letters, digits or characters of _.:-, and differ in each line'
  elseif not line.name then
    return 'a job needs its "name"'
  elseif (line.attempt or 0) ~= 0 or line.state and line.state ~= "waiting" and line.state ~= "delayed" then
    return "only a job that has never run can be prepared; jobq import takes others"
  end
end

---@param text string
---@return table? line
---@return string? problem
local function decode(text)
  local line, problem = json.decode_verbatim(text)
  if problem then
    return nil, "not JSON: " .. problem
  elseif type(line) ~= "table" or line[1] ~= nil then
    return nil, "not a JSON object"
  elseif text:find("$", 1, true) or text:find("\\u0024", 1, true) then
    line, problem = exact_json.read(line)
    problem = problem or type(line) ~= "table" and "not a JSON object" or nil
  end
  problem = problem or check_types(line) or check_keys(line)
  if problem then
    return nil, problem
  end
  return line
end

--- Checks a line as an enqueue would check its job.
---@param text any
---@return jobq.PreparedJob? job
---@return string? message
---@return string? code
function prepared.read(text)
  if type(text) ~= "string" then
    return nil, "must be a string, got " .. type(text), "invalid"
  elseif #text > MAX_LINE_BYTES then
    return nil, "is longer than any job can be", "too_big"
  end
  local line, problem = decode(text)
  local options
  if line then
    options, problem = job_fields.read_options(line)
  end
  if not (line and options) then
    return nil, problem, "invalid"
  elseif line.derived then
    options.id = nil
  end
  if options.id == nil and options.dedup == false then -- The id decides the partition, which has to know the token.
    options.id = core.sha1(line.token):sub(1, ID_DIGITS)
  end
  if line.run_at and not options.debounce and (line.state == "delayed" or options.delay) then
    options.at = line.run_at
    options.delay = nil
  end
  local id, encoded_job, code = core.encode_job(line.queue, nil, line.name, line.args, options)
  if not id then
    return nil, (encoded_job:gsub("math%.huge", '"forever"')), code == "misuse" and "invalid" or code
  end
  return { queue = line.queue, id = id, token = line.token, encoded_job = encoded_job }
end

return prepared
