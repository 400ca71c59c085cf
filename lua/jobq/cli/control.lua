-- The commands that act on jobs and queues: retry, promote, cancel, delete, purge, destroy, pause and resume.
local actions = require("jobq.inspect.actions")
local backoff = require("jobq.inspect.backoff")
local causes = require("jobq.inspect.causes")
local connection = require("jobq.cli.connection")
local copies = require("jobq.inspect.copies")
local core = require("jobq.core")
local dry_run = require("jobq.cli.dry_run")
local errors = require("jobq.inspect.errors")
local exit = require("jobq.cli.exit")
local groups = require("jobq.cli.groups")
local jobq = require("jobq")
local json = require("jobq.util.json")
local output = require("jobq.cli.output")
local process = require("jobq.process")

local control = { retry = {}, promote = {}, cancel = {}, delete = {}, purge = {}, destroy = {} }

local NO_SUCH_QUEUE = connection.NO_SUCH_QUEUE

-- Which copy of an id a command takes.
local TAKES = {}

function TAKES.retry(job)
  return job.state == "dead" and not job.undos
end

function TAKES.promote(job)
  return job.state == "delayed"
end

function TAKES.cancel(job)
  return copies.LIVE[job.state] and not job.stopping
end

function TAKES.delete(job)
  return not copies.LIVE[job.state]
end

--- Prints what a command did to the jobs of one queue.
---@param args table
---@param is_new? true
---@param past string
---@param result table with the count under `past`
local function report(args, is_new, past, result)
  result.no_such_queue = is_new
  output.result(args, result, "%s %s%s", past, output.count(result[past], "job"), is_new and NO_SUCH_QUEUE or "")
end

--- Prints what a bulk change did, and why it skipped any jobs.
---@param args table
---@param is_new? true
---@param past string
---@param count integer
---@param skipped? table<string, integer> by reason
local function report_bulk(args, is_new, past, count, skipped)
  report(args, is_new, past, { [past] = count, skipped = skipped, failed = {} })
  if skipped then
    output.note("%s", errors.skipped(skipped))
  end
end

--- Tries every id, whatever becomes of the others.
---@param args table
---@param options table
---@param method string
---@param past string
---@return integer? status
local function for_each_id(args, options, method, past)
  local queue, is_new = connection.queue(options, args.queue)
  if args.dry_run then
    return dry_run.report(args, method, dry_run.of_ids(queue, args.ids, TAKES[method]))
  end
  local count, failed = 0, {}
  for _, id in ipairs(args.ids) do
    local ok, message, code = queue[method](queue, id)
    if ok then
      count = count + 1
    else
      failed[#failed + 1] = { id = id, code = code, message = message }
      output.note("%s", message)
    end
  end
  report(args, is_new, past, { [past] = count, failed = failed })
  return failed[1] and exit.FAILURE or exit.OK
end

--- Tells whether a job is among those that a command's flags select.
---@param job table
---@param args table
---@param cause? string that of --like
---@return boolean
local function is_selected(job, args, cause)
  return (args.name or job.name) == job.name
    and (args.error or job.error) == job.error
    and (not cause or job.error ~= nil and causes.of(job) == cause)
end

---@param args table
---@param queue any
---@param cause? string
local function preview_retry(args, queue, cause)
  dry_run.report(
    args,
    "retry",
    dry_run.of_state(queue, "dead", function(job)
      return is_selected(job, args, cause), job.undos and "undone"
    end)
  )
end

---@param args table
---@param queue any
---@param cause? string
local function preview_promote(args, queue, cause)
  dry_run.report(
    args,
    "promote",
    dry_run.of_state(queue, "delayed", function(job)
      local needs_backoff = (args.error or cause) and job.reason ~= "backoff"
      return is_selected(job, args, cause), job.reason == "sleep" and "asleep" or needs_backoff and "not_in_backoff"
    end)
  )
end

---@param args table
---@param queue any
local function retry_like(args, queue)
  local all = exit.unless(copies.of(queue, args.like))
  local job = all[#all] or exit.unless(queue:get(args.like)) -- A dead copy is the last.
  if job.state ~= "dead" then
    exit.fail("the job '%s' is %s, not dead", job.id, job.state)
  elseif args.dry_run then
    return preview_retry(args, queue, (causes.of(job)))
  end
  local tally = exit.unless(errors.change(queue, "retry", { cause = (causes.of(job)) }))
  report_bulk(args, nil, "retried", tally.changed, errors.skipped_by_reason(tally))
end

---@param command any
---@param state string
local function describe_selection(command, state)
  command:argument("queue")
  command:argument("id", ("These %s jobs."):format(state)):args("*"):target("ids")
  command:flag("--all", ("Every %s job."):format(state))
  command:option("--name", ("The %s jobs with this name."):format(state))
  command:option("--error", ("The %s jobs with exactly this message."):format(state)):argname("<message>")
  command
    :option("--like", ("The %s jobs in the same group of `jobq errors` as this one."):format(state))
    :argname("<id>")
  dry_run.describe(command)
  output.describe(command)
end

---@param args table
---@return table filter
local function read_selection(args)
  local filter = { name = args.name, error = args.error }
  if (args.ids[1] and 1 or 0) + (args.all and 1 or 0) + (args.like and 1 or 0) + (next(filter) and 1 or 0) ~= 1 then
    exit.misuse("say which jobs in one way: ids, --all, --like, or --name and --error")
  end
  return filter
end

function control.retry.describe(command)
  describe_selection(command, "dead")
end

function control.retry.run(args, options)
  local filter = read_selection(args)
  if args.ids[1] then
    return for_each_id(args, options, "retry", "retried")
  end
  local queue, is_new = connection.queue(options, args.queue)
  if args.like then
    return retry_like(args, queue)
  elseif args.dry_run then
    return preview_retry(args, queue)
  end
  report_bulk(args, is_new, "retried", exit.unless(queue:retry_dead(filter)))
end

function control.promote.describe(command)
  describe_selection(command, "delayed")
end

function control.promote.run(args, options)
  local filter = read_selection(args)
  if args.ids[1] then
    return for_each_id(args, options, "promote", "promoted")
  end
  local queue, is_new = connection.queue(options, args.queue)
  if args.dry_run and not args.like then
    return preview_promote(args, queue)
  elseif not args.like then
    return report_bulk(args, is_new, "promoted", exit.unless(queue:promote_all(filter)))
  end
  local job = exit.unless(queue:get(args.like)) -- It may have come due since, and still names the cause.
  if not job.error then
    exit.fail("the job '%s' is %s, and has no error", job.id, job.state)
  elseif args.dry_run then
    return preview_promote(args, queue, (causes.of(job)))
  end
  report_bulk(args, is_new, "promoted", exit.unless(backoff.promote(queue, (causes.of(job)))))
end

function control.cancel.describe(command)
  command:usage(
    "Usage: jobq cancel [--dry-run] [--json] <queue> <id>...\n       jobq cancel [--dry-run] [--json] --tag <tag>"
  )
  command:argument("queue"):args("?")
  command:argument("id"):args("*"):target("ids")
  command:option("--tag", "Every live job with this tag, in all queues, apart from undos."):overwrite(false)
  dry_run.describe(command)
  output.describe(command)
end

---@param client any
---@param job? table
---@return boolean
local function is_part_of_undo(client, job)
  local parent = job and job.parent
  if not (job and parent) then
    return false
  end
  return job.id:find("^undo:") ~= nil or is_part_of_undo(client, (client:queue(parent.queue):get(parent.id)))
end

---@param args table
---@param client any
local function cancel_tagged(args, client)
  local tagged = client:tagged(args.tag)
  if not args.dry_run then
    return report(args, nil, "cancelled", { cancelled = (exit.unless(tagged:cancel())), failed = {} })
  end
  local function read_page(page)
    return tagged:list(page)
  end
  dry_run.report(
    args,
    "cancel",
    dry_run.of_pages(read_page, function(job)
      return copies.LIVE[job.state], is_part_of_undo(client, job) and "undo"
    end)
  )
end

function control.cancel.run(args, options)
  if args.tag and args.queue or not (args.tag or args.ids[1]) then
    exit.misuse("say which jobs in one way: a queue and ids, or --tag, which is for all queues")
  elseif args.tag then
    return cancel_tagged(args, jobq.new(options))
  end
  return for_each_id(args, options, "cancel", "cancelled")
end

function control.delete.describe(command)
  command:argument("queue")
  command:argument("id"):args("+"):target("ids")
  dry_run.describe(command)
  output.describe(command)
end

function control.delete.run(args, options)
  return for_each_id(args, options, "delete", "deleted")
end

function control.purge.describe(command)
  command:argument("queue")
  command:argument("state"):choices({ "waiting", "delayed", "blocked", "dead" })
  groups.describe_flag(command, "Only this group's waiting, delayed or blocked jobs.")
  command:flag("-y --yes", "Do not ask.")
  dry_run.describe(command)
  output.describe(command)
end

---@param what string
local function confirm(what)
  if not process.is_terminal(0) then
    exit.misuse("this would delete %s, and there is no terminal to ask on: add --yes", what)
  end
  io.stderr:write(("Delete %s? [y/N] "):format(what))
  local answer = (io.read("*l") or ""):lower():match("^%s*(.-)%s*$")
  if answer ~= "y" and answer ~= "yes" then
    exit.fail("nothing was deleted")
  end
end

function control.purge.run(args, options)
  local queue, is_new = connection.queue(options, args.queue)
  local only = groups.chosen(args, queue)
  if only and args.state == "dead" then
    exit.misuse("--group is for waiting, delayed and blocked jobs")
  end
  local total = exit.unless((only or queue):stats())[args.state]
  if args.dry_run then
    return dry_run.report(args, "purge", { count = total })
  elseif not args.yes then
    confirm(
      ("%s of %squeue '%s'"):format(
        output.count(total, args.state .. " job"),
        only and ("group '%s' in "):format(output.safe(only.name)) or "",
        queue.name
      )
    )
  end
  local terminal = process.is_terminal(2)
  local so_far = 0
  local due = 0
  local count, message = actions.purge(queue, args.state, only, function(purged)
    so_far = purged
    if purged < total and core.now() >= due then
      io.stderr:write(("purged %d of %d%s"):format(purged, total, terminal and "\r" or "\n"))
      due = core.now() + (terminal and 0.1 or 2)
    end
  end)
  io.stderr:write(terminal and "\27[K" or "")
  if not count then
    exit.fail("stopped after %s; run it again for the rest: %s", output.count(so_far, "job"), message)
  end
  report(args, is_new, "purged", { purged = count })
end

function control.destroy.describe(command)
  command:argument("queue")
  command:flag("--drop-undos", "Also if undos are registered or have yet to end. They will never run.")
  command:flag("-y --yes", "Do not ask.")
  dry_run.describe(command)
  output.describe(command)
end

function control.destroy.run(args, options)
  local queue, is_new = connection.queue(options, args.queue)
  if args.dry_run or not args.yes then
    local stats = exit.unless(queue:stats())
    local count = stats.waiting + stats.delayed + stats.blocked + stats.running + stats.dead
    if args.dry_run then
      exit.unless(actions.check_destroy(queue, args.drop_undos))
      return dry_run.report(args, ("destroy queue '%s' with"):format(queue.name), { count = count })
    end
    confirm(("queue '%s' with its %s, its schedules and its settings"):format(queue.name, output.count(count, "job")))
  end
  local ok, message = queue:destroy({ drop_undos = args.drop_undos })
  if not ok then
    exit.fail("%s", (message:gsub("the option drop_undos$", "--drop-undos")))
  end
  local result = { destroyed = true, no_such_queue = is_new }
  output.result(args, result, "destroyed %s%s", queue.name, is_new and NO_SUCH_QUEUE or "")
end

control.unschedule = {}

function control.unschedule.describe(command)
  command:argument("queue")
  command:argument("key", "As `jobq schedules` shows it.")
  output.describe(command)
end

function control.unschedule.run(args, options)
  local queue, is_new = connection.queue(options, args.queue)
  local ok, message = queue:unschedule(args.key)
  if not ok then
    exit.fail("%s%s", message, is_new and NO_SUCH_QUEUE or "")
  end
  output.result(args, { unscheduled = 1 }, "removed the schedule %s", args.key)
end

---@param method string
---@param past string
---@return jobq.Command
local function switch(method, past)
  return {
    describe = function(command)
      command:argument("queue"):args("+"):target("queues")
      groups.describe_flag(command, "Only this group of each queue.")
      output.describe(command)
    end,
    run = function(args, options)
      local result = json.object({})
      local names = {}
      local queues, _, known = connection.queues(options, args.queues)
      for i, queue in ipairs(queues) do
        local target = groups.chosen(args, queue) or queue
        exit.unless(target[method](target))
        result[queue.name] = { paused = method == "pause", no_such_queue = not known[queue.name] or nil }
        result[queue.name].group = args.group
        names[i] = (args.group and ("group '%s' of "):format(args.group) or "")
          .. queue.name
          .. (known[queue.name] and "" or NO_SUCH_QUEUE)
      end
      output.result(args, result, "%s %s", past, table.concat(names, ", "))
    end,
  }
end

control.pause = switch("pause", "paused")
control.resume = switch("resume", "resumed")

return control
