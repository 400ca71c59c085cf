-- A queue that is fed through an outbox in SQLite. A job counts as accepted when its row is committed, and as refused
-- when that is rolled back. No job has a marker, so only its token keeps a relay that was killed from doubling it.
local core = require("jobq.core")
local databases = require("spec.support.databases")
local files = require("spec.support.files")
local process = require("jobq.process")
local relay = require("jobq.outbox").relay
local to_source = require("spec.support.to_source")

local outbox = { queue = "outbox", share = 0.02, settings = {} }

local LONGEST_LIFE = 1 -- of a relay, in seconds
local RELAY = [[
local core, place, options, parent = require("jobq.core"), %s, %s, %d
local client, database = require("jobq").new(options), require("spec.support.databases").open(place)
local delete = database.callbacks.delete
function database.callbacks.delete(keys)
  core.sleep(0.02) -- A kill then often finds rows that are enqueued, and not deleted.
  delete(keys)
end
while require("spec.support.files").read("/proc/" .. parent .. "/stat") ~= "" do
  require("jobq.outbox").relay(client, database.callbacks)
  core.sleep(0.02)
end
]]

function outbox.new_job(_, _, options)
  options.dedup = 0
end

local function kill_relay(feed)
  if feed.relay then
    process.kill(feed.relay, "KILL")
    process.wait(feed.relay)
  end
end

local function open(feed)
  local place = { "sqlite3", feed.plan.count .. ".db" }
  feed.database = databases.open(place)
  feed.database.create()
  local source = RELAY:format(to_source(place), to_source(feed.plan.options), core.pid())
  feed.relay_argv = { jit and "luajit" or "lua5.4", files.write(feed.plan.count .. ".relay.lua", source) }
end

function outbox.send(queue, jobs, feed)
  if not feed.database then
    open(feed)
  end
  if core.now() > (feed.relay_until or 0) then
    kill_relay(feed)
    feed.relay = assert(process.spawn(feed.relay_argv))
    feed.relay_until = core.now() + feed.random:pick(LONGEST_LIFE * 1000) / 1000
  end
  local lines, statuses, commits = {}, {}, feed.random:pick(5) > 1
  for i, job in ipairs(jobs) do
    lines[i] = assert(queue:prepare(job[1], job[2], job[3]))
    statuses[i] = commits and "queued"
  end
  feed.database.transaction(lines, commits)
  return statuses
end

function outbox.stop(feed, client)
  kill_relay(feed)
  while feed.database and not feed:expect({}, relay(client, feed.database.callbacks)) do
    core.sleep(0.05)
  end
end

--- checks/fate.lua holds each row that was rolled back to no run, and checks/repeats.lua each of the others to one.
---@param history chaos.History
---@param verdict chaos.Verdict
function outbox.check(history, verdict)
  for _, job in ipairs(history.jobs) do
    if job.queue == outbox.queue and job.answer == "accepted" then
      verdict:count("relayed")
      if not job.runs[1] then
        verdict:violate("unrelayed", "the row of job %s was committed, and made no job", job.id)
      end
    end
  end
end

--- Guarantee 13: a row is committed that no relay reads.
---@param crew chaos.Crew
function outbox.plant(crew)
  crew.note("accepted", "unread", outbox.queue)
end

return outbox
