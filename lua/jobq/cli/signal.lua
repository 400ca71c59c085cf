-- jobq signal
local connection = require("jobq.cli.connection")
local exit = require("jobq.cli.exit")
local json = require("jobq.util.json")
local output = require("jobq.cli.output")
local values = require("jobq.cli.values")

local command = {}

function command.describe(parser)
  parser:argument("queue")
  parser:argument("name", "The signal's name.")
  parser:argument("json", "Its value, as JSON (default: true)."):args("?"):target("text")
  parser:option("--ttl", "How long it stays for jobs that wait later (7d)."):argname("<time>"):convert(values.period)
  output.describe(parser)
end

function command.run(args, options)
  local value, problem = json.decode(args.text or "true")
  if problem then
    exit.misuse([[the value is not JSON: %s; write it as in '{"paid": true}', or a string as in '"yes"']], problem)
  end
  local queue, is_new = connection.queue(options, args.queue)
  local status = exit.unless(queue:signal(args.name, value, { ttl = args.ttl }))
  local remark = is_new and connection.NO_SUCH_QUEUE or ""
  output.result(args, { status = status, no_such_queue = is_new }, "%s %s%s", args.name, status, remark)
  if status == "duplicate" and not args.json then
    output.note("a signal of that name is stored already, and keeps its value")
  end
end

return command
