-- jobq doctor: whether Redis could lose jobs or stop them, and what to do about it.
local abilities = require("jobq.inspect.abilities")
local acl = require("jobq.inspect.acl")
local exit = require("jobq.cli.exit")
local health = require("jobq.inspect.health")
local jobq = require("jobq")
local output = require("jobq.cli.output")
local servers = require("jobq.inspect.servers")

local doctor = {}

local LOW_MEMORY, NO_MEMORY = 0.8, 0.98

--- What a check found: "ok", "unknown", "warn" or "fail"; the fact; what to do.
---@alias jobq.Check fun(info: table<string, string>, ask: jobq.Ask, config: jobq.Config): string, string, string?

---@type jobq.Check
local function version(info)
  local major, minor = (info.redis_version or ""):match("^(%d+)%.(%d+)")
  local name = info.valkey_version and "Valkey " .. info.valkey_version or "Redis " .. (info.redis_version or "?")
  if not major then
    return "unknown", "the server does not give its version", "Make sure that it is Redis 6.2 or later, or Valkey."
  elseif major * 100 + minor < 602 then
    return "fail", name .. " is too old", "Upgrade to Redis 6.2 or later, or to Valkey."
  end
  return "ok", name
end

---@type jobq.Check
local function role(info, _, config)
  if info.role == "slave" then
    return "fail", "this server is a replica", "Connect to the primary, or use --sentinel-nodes."
  elseif info.cluster_enabled == "1" and not config.cluster then
    return "fail", "this server is part of a cluster", "Connect with --cluster."
  end
  local replicas = tonumber(info.connected_slaves) or 0
  local fact = "a primary with " .. output.count(replicas, "replica")
  if replicas < config.replicas then
    return "fail", fact, "Enqueues will be unconfirmed. Add a replica, or lower --replicas."
  end
  return "ok", fact
end

---@type jobq.Check
local function eviction(info)
  local policy, advice = info.maxmemory_policy, "Set maxmemory-policy to noeviction."
  if not policy then
    return "unknown", "the server does not give its policy", advice
  elseif policy == "noeviction" then
    return "ok", "maxmemory-policy is noeviction"
  elseif policy:find("^volatile") then
    return "warn", ("maxmemory-policy is %s: a full Redis drops markers and results"):format(policy), advice
  end
  return "fail", ("maxmemory-policy is %s: a full Redis drops jobs"):format(policy), advice
end

---@type jobq.Check
local function persistence(info, ask)
  local advice = "Set appendonly to yes."
  if info.aof_last_write_status == "err" or info.rdb_last_bgsave_status == "err" then
    return "fail", "the last write to disk failed", "Look at Redis's log, and at the space and rights of its directory."
  elseif info.aof_enabled == "1" then
    return "ok", "the append-only file is on"
  end
  local save = ask("CONFIG", "GET", "save")
  if save and save[2] == "" then
    return "warn", "nothing is saved: a restart of Redis loses every job", advice
  end
  return "warn", "the append-only file is off: a crash of Redis loses the jobs since its last snapshot", advice
end

---@type jobq.Check
local function memory(info)
  local used, limit = tonumber(info.used_memory), tonumber(info.maxmemory) or 0
  if not used then
    return "unknown", "the server does not give its memory use", "Watch it by other means."
  elseif limit == 0 then
    local advice = "Set maxmemory, so that a backlog refuses enqueues before the kernel kills Redis."
    return "warn", ("%.1f MiB used, with no limit"):format(used / 2 ^ 20), advice
  end
  local share = used / limit
  local fact = ("%.1f of %.1f MiB used (%.0f%%)"):format(used / 2 ^ 20, limit / 2 ^ 20, share * 100)
  if share >= LOW_MEMORY then
    local advice = "A full Redis refuses enqueues. Raise maxmemory, add workers, or purge dead jobs."
    return share >= NO_MEMORY and "fail" or "warn", fact, advice
  end
  return "ok", fact
end

local CHECKS = {
  { "version", version },
  { "role", role },
  { "eviction", eviction },
  { "persistence", persistence },
  { "memory", memory },
}

---@alias jobq.Report fun(check: string, subject: string, status: string, message: string, advice?: string)

---@param problem jobq.Failure
---@return string
local function connection_advice(problem)
  return problem.code == "auth" and "Check the user and password in --url, and that user's ACL."
    or "Check that Redis is running, and --url or $JOBQ_URL."
end

---@param node jobq.Primary
---@param queues string[]
---@param report jobq.Report
---@return boolean reached
local function examine_node(node, queues, report)
  local ask, unreachable = node.ask, node.connect()
  local text, problem = nil, unreachable
  if not unreachable then
    text, problem = ask("INFO")
  end
  if problem and (unreachable or problem.kind ~= "NOPERM" and problem.kind ~= "error") then
    report("connection", node.name, "fail", problem.message, connection_advice(problem))
    return false
  end
  local info = {}
  for name, value in (text or ""):gmatch("([%w_]+):([^\r\n]*)") do
    info[name] = value
  end
  for _, check in ipairs(CHECKS) do
    if text then
      report(check[1], node.name, check[2](info, ask, node.config))
    else
      report(check[1], node.name, "unknown", "INFO is refused", "Run doctor as a user that has +info.")
    end
  end
  for _, found in ipairs(abilities.commands(ask, node.config)) do
    report("commands", node.name, found.status, found.message, found.advice)
  end
  local gaps = acl.gaps(ask, node.config, queues)
  if not gaps then
    report("acl", node.name, "unknown", "this server cannot list what the user lacks", "That takes Redis 7 or Valkey.")
  elseif gaps[1] then
    local advice = ("ACL SETUSER %s %s"):format(node.config.username or "default", table.concat(gaps, " "))
    report("acl", node.name, "fail", "the user lacks commands or keys that jobq needs", advice)
  else
    report("acl", node.name, "ok", "the user has the commands and keys that jobq needs")
  end
  return true
end

---@param queue any
---@return string status
---@return string message
---@return string? advice
local function examine_queue(queue)
  local stats, message = queue:stats()
  if not stats then
    return "fail", message, "Fix the failures above first, and check --prefix and --layout."
  end
  local jobs = stats.waiting + stats.delayed + stats.blocked + stats.running
  local fact = ("%s and %s"):format(output.count(jobs, "job"), output.count(stats.workers, "worker"))
  local unhandled, schedules, undeclared = health.unhandled(queue) or {}, queue:schedules() or {}, nil
  for _, schedule in ipairs(schedules) do
    undeclared = undeclared or schedule.held and schedule.key
  end
  if stats.paused then
    return "warn", "paused, with " .. fact, "jobq resume " .. queue.name
  elseif stats.throttled_until then
    local finding = ("throttled by a handler until %s, with %s"):format(output.time(stats.throttled_until), fact)
    return "warn", finding, "To end that now: jobq resume " .. queue.name
  elseif stats.workers == 0 and jobs > 0 then
    return "warn", output.count(jobs, "job") .. " and no worker", "Start a worker for this queue: jobq work app.lua"
  elseif stats.workers == 0 and schedules[1] then
    return "warn", "schedules and no worker", "Start a worker for this queue: jobq work app.lua"
  elseif unhandled[1] then
    local more = unhandled[2] and (" and %s"):format(output.count(#unhandled - 1, "other name")) or ""
    local advice = "Deploy a handler, or cancel such jobs: they are dead after 24 hours. One is " .. unhandled[1].id
    return "warn", ("no handler for the job name '%s'%s"):format(unhandled[1].name, more), advice
  elseif undeclared then
    local advice = "Start a worker that does, or leave it: it goes after a week. To remove it now: jobq unschedule"
    return "warn", ("no live worker declares the schedule '%s'"):format(undeclared), advice
  elseif stats.totals.lost > 0 then
    local advice = "Check the eviction policy, and what else deletes keys under the prefix."
    return "warn", output.count(stats.totals.lost, "job") .. " lost so far, for want of details", advice
  elseif stats.totals.discarded > 0 then
    local advice = "Retry or delete dead jobs sooner, or raise dead_ttl and max_dead: jobq configure " .. queue.name
    return "warn", output.count(stats.totals.discarded, "dead job") .. " discarded so far", advice
  end
  return "ok", fact
end

---@param client any
---@param report jobq.Report
local function examine(client, report)
  local nodes, problem = servers.primaries(client)
  if not nodes[1] and problem then
    return report("connection", "redis", "fail", problem.message, connection_advice(problem))
  end
  local names, message = client:queues()
  local reached = false
  for _, node in ipairs(nodes) do
    reached = examine_node(node, names or {}, report) or reached
  end
  if reached then
    local found = abilities.scripts(client, names and names[1])
    report("scripts", "redis", found.status, found.message, found.advice)
    if found.status == "ok" or found.status == "warn" then
      found = abilities.loader(client, names and names[1])
      report("loader", "redis", found.status, found.message, found.advice)
    end
  end
  if reached and not names then
    report("queue", "*", "fail", message, "Fix the failures above first.")
  end
  for _, name in ipairs(names or {}) do
    report("queue", name, examine_queue(client:queue(name)))
  end
end

function doctor.describe(command)
  command:flag("--strict", "Exit with 1 for a warning too.")
  output.describe(command)
end

function doctor.run(args, options)
  local findings, rows, status = {}, {}, exit.OK
  examine(jobq.new(options), function(check, subject, found, message, advice)
    findings[#findings + 1] = { check = check, subject = subject, status = found, message = message, advice = advice }
    rows[#rows + 1] = { found, check, subject, message }
    rows[#rows + 1] = advice and { "", "", "", "-> " .. advice }
    if found == "fail" or found == "warn" and args.strict then
      status = exit.FAILURE
    end
  end)
  output.listing(args, findings, { "STATUS", "CHECK", "OF", "FINDING" }, rows, "")
  return status
end

return doctor
