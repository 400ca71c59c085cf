-- jobq groups, and the flag --group of the other commands.
local connection = require("jobq.cli.connection")
local exit = require("jobq.cli.exit")
local output = require("jobq.cli.output")
local values = require("jobq.cli.values")

local groups = {}

local MAX_PAGE = 1000

---@param command any
---@param help string
function groups.describe_flag(command, help)
  command:option("--group", help):argname("<name>")
end

--- Returns the group that --group names, if it is given.
---@param args table
---@param queue any
---@return any group
function groups.chosen(args, queue)
  if not args.group then
    return nil
  end
  local group, message = queue:group(args.group)
  if not group then
    exit.misuse("--group: %s", message)
  end
  return group
end

function groups.describe(command)
  command:argument("queue")
  command:option("--limit", "At most this many groups.", "50"):argname("<n>"):convert(values.whole(1))
  command:option("--cursor", "Go on where an earlier list stopped.")
  output.describe(command)
end

function groups.run(args, options)
  local queue = connection.queue(options, args.queue)
  local all = {}
  local rows = {}
  local cursor = args.cursor
  repeat
    local page
    page, cursor = exit.unless(queue:groups({ cursor = cursor, limit = math.min(args.limit - #all, MAX_PAGE) }))
    for _, group in ipairs(page) do
      all[#all + 1] = group
      local status = group.paused and "paused" or group.throttled_until and "throttled" or "ok"
      rows[#all] = { output.clip(group.name, 80), group.waiting, group.running, status }
    end
  until not cursor or #all >= args.limit
  output.listing(
    args,
    { groups = all, cursor = cursor },
    { "GROUP", ">WAITING", ">RUNNING", "STATUS" },
    rows,
    "No groups."
  )
  if cursor and not args.json then
    output.note("there are more: add --cursor %s", cursor)
  end
end

return groups
