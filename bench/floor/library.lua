-- The least that Redis can do for each workload with jobq's keys: the same commands, written flat. It keeps the
-- receipt, the marker, the lease and `running`. It has no hooks, checks no key's type, and knows of no rare case.
local BASE = "jobq:{bench}:"
local META, QUEUE, RUNNING, LEASE = BASE .. "meta", BASE .. "queue", BASE .. "running", BASE .. "lease:w"
local DETAILS, MARKER, FINISHED, DELAYED = BASE .. "jobDetails:", BASE .. "job:", BASE .. "finished:", BASE .. "delayed"
local GROUP, GROUPS, GROUPED, TURNS = BASE .. "group:", BASE .. "groups", BASE .. "grouped", BASE .. "group_turns"
local GROUP_RUNNING, GROUP_SIZES = BASE .. "group_running", BASE .. "group_sizes"
local RANKED = BASE .. "ranked"
local CHILDREN, FAMILY, MEMORY = BASE .. "children:f", BASE .. "family:f", BASE .. "memory:p"
local WORDS = 8 -- A job is its id, its group or score, and three fields with their values.
local LONG = "----------------------------------------------------------------------"

local call, format

---@return string stamp
local function open()
  call, format = redis.call, string.format -- A library can reach these only once it is called.
  call("HMGET", META, "shape", "settings", "due")
  local time = call("TIME")
  return time[1] .. ("00000" .. time[2]):sub(-6)
end

--- Writes pairs with HSET or ZADD. A long word turns a small key into a table, which is faster for many.
local function add_many(command, key, words)
  if #words <= 32 then
    return call(command, key, unpack(words))
  end
  local remove, pair = "HDEL", { LONG, "" }
  if command == "ZADD" then
    remove, pair = "ZREM", { "0", LONG }
  end
  call(command, key, unpack(pair))
  call(command, key, unpack(words))
  call(remove, key, LONG)
end

--- Reads and writes the state of some groups, and gives them their turns.
local function touch_groups(names, stamp)
  local stored, states, scores = call("HMGET", GROUPS, unpack(names)), {}, {}
  for i = 1, #names do
    local ready, running = 0, 0
    if stored[i] then
      ready, running = cmsgpack.unpack(stored[i])
    end
    states[2 * i - 1], states[2 * i] = names[i], cmsgpack.pack(ready, running, 0, stamp + 0, false, true, false, false)
    scores[2 * i - 1], scores[2 * i] = stamp, names[i]
  end
  add_many("HSET", GROUPS, states)
  add_many("ZADD", TURNS, scores)
  add_many("ZADD", GROUP_SIZES, scores)
end

local function push_to_groups(words, ids, ranks, stamp)
  local members, names, times = {}, {}, {}
  for i = 1, #ids do
    local name = words[(i - 1) * WORDS + 2]
    local list = members[name]
    if not list then
      list = {}
      members[name], names[#names + 1] = list, name
    end
    list[#list + 1], list[#list + 2] = "0", ranks[i] .. "-" .. ids[i]
    times[2 * i - 1], times[2 * i] = ranks[i], ids[i]
  end
  for i = 1, #names do
    call("ZADD", GROUP .. names[i], unpack(members[names[i]]))
  end
  call("ZADD", GROUPED, unpack(times))
  touch_groups(names, stamp)
end

local function enqueue(_, arguments)
  local stamp, kind = open(), arguments[2]
  local words, ids, keys, times = { cmsgpack.unpack(arguments[3]) }, {}, {}, {}
  local header, marker, now, count = "1|sii|q" .. stamp .. "|job", "-" .. stamp, stamp + 0, #words / WORDS
  for i = 1, count do
    ids[i] = words[(i - 1) * WORDS + 1]
    keys[i] = DETAILS .. ids[i]
  end
  call("EXISTS", unpack(keys))
  call("SET", BASE .. "receipt:" .. arguments[1], "", "PX", "7000", "GET")
  for i = 1, count do
    local first, last = (i - 1) * WORDS + 3, i * WORDS
    if kind ~= "children" then
      call("SET", MARKER .. ids[i], marker, "NX", "PX", "10000")
    end
    if kind == "delayed" then
      times[2 * i - 1], times[2 * i] = format("%d", now + i), ids[i]
      call("HSET", keys[i], "jobq:job", header, "jobq:run_at", times[2 * i - 1], unpack(words, first, last))
    elseif kind == "priorities" then
      local rank = format("%d", now + i)
      times[2 * i - 1], times[2 * i] = words[first - 1], rank .. ids[i]
      call("HSET", keys[i], "jobq:job", header, "jobq:rank", rank, unpack(words, first, last))
    elseif kind == "groups" or kind == "ordered" then
      times[i] = format("%d", now + i)
      call(
        "HSET",
        keys[i],
        "jobq:job",
        header,
        "jobq:group",
        words[first - 1],
        "jobq:rank",
        times[i],
        unpack(words, first, last)
      )
    elseif kind == "children" then
      times[2 * i - 1], times[2 * i] = ids[i], "1"
      call("HSET", keys[i], "jobq:job", header, "jobq:parent", arguments[1], unpack(words, first, last))
    else
      call("HSET", keys[i], "jobq:job", header, unpack(words, first, last))
    end
  end
  if kind == "delayed" or kind == "priorities" then
    call("ZADD", kind == "delayed" and DELAYED or RANKED, unpack(times))
  elseif kind == "groups" or kind == "ordered" then
    push_to_groups(words, ids, times, stamp)
  else
    call("RPUSH", QUEUE, unpack(ids))
  end
  if kind == "children" then
    add_many("HSET", CHILDREN, times)
  end
  call("HINCRBY", META, "queued", format("%d", count))
  call("RPUSH", BASE .. "wake", "1")
  return ""
end

local function keep(ids, results, stamp)
  local index, now = {}, stamp + 0
  for i = 1, #ids do
    local key, record = DETAILS .. ids[i], FINISHED .. ids[i]
    call("HGET", key, "jobq:watched")
    call("HSET", key, "jobq:state", "done", "jobq:ended", stamp, "jobq:result", results[i])
    call("RENAME", key, record)
    call("PEXPIRE", record, "600000")
    index[2 * i - 1], index[2 * i] = format("%d", now + i), ids[i]
  end
  call("ZADD", BASE .. "kept:done", unpack(index))
end

--- The worker has written the error, the traceback and the history.
local function fail(ids, notes, stamp)
  for i = 1, #ids do
    local key = DETAILS .. ids[i]
    call("HMGET", key, "jobq:job", "jobq:failures", "jobq:history")
    call(
      "HSET",
      key,
      "jobq:failures",
      "1",
      "jobq:run_at",
      stamp,
      "jobq:timed",
      stamp,
      "jobq:reason",
      "backoff",
      "jobq:error",
      notes[3 * i - 2],
      "jobq:traceback",
      notes[3 * i - 1],
      "jobq:history",
      notes[3 * i]
    )
  end
  call("RPUSH", QUEUE, unpack(ids))
end

--- The family and the parent each note a child's end. No message goes between them, and the parent never runs.
local function tell_parent(ids, results)
  local words = {}
  for i = 1, #ids do
    words[2 * i - 1], words[2 * i] = ids[i], results[i]
  end
  call("HDEL", CHILDREN, unpack(ids))
  add_many("HSET", FAMILY, words)
  call("HMGET", MEMORY, unpack(ids))
  add_many("HSET", MEMORY, words)
end

local function release_groups(ids, stamp)
  local all, names, seen = call("HMGET", GROUP_RUNNING, unpack(ids)), {}, {}
  for i = 1, #all do
    if not seen[all[i]] then
      seen[all[i]], names[#names + 1] = true, all[i]
    end
  end
  call("HDEL", GROUP_RUNNING, unpack(ids))
  touch_groups(names, stamp)
end

local function finish(kind, ids, notes, stamp)
  call("HDEL", RUNNING, unpack(ids))
  call("HINCRBY", META, "done", format("%d", #ids))
  if kind == "keep" then
    return keep(ids, notes, stamp)
  elseif kind == "fails" and notes[1] then
    return fail(ids, notes, stamp)
  elseif kind == "children" then
    tell_parent(ids, notes)
  elseif kind == "groups" or kind == "ordered" then
    release_groups(ids, stamp)
  end
  local keys = {}
  for i = 1, #ids do
    keys[i] = DETAILS .. ids[i]
  end
  call("DEL", unpack(keys))
end

local function pop_groups(each)
  local names, ids, words, count = call("ZRANGE", TURNS, "0", "99"), {}, {}, 0
  for _, name in ipairs(names) do
    local found = call("ZPOPMIN", GROUP .. name, each)
    for i = 1, #found, 2 do
      count = count + 1
      ids[count] = found[i]:sub(18)
      words[2 * count - 1], words[2 * count] = ids[count], name
    end
  end
  if count > 0 then
    call("ZREM", GROUPED, unpack(ids))
    add_many("HSET", GROUP_RUNNING, words)
  end
  return ids
end

local function pop_ranked(want)
  local ids = call("ZRANGE", RANKED, "0", want - 1)
  call("ZREMRANGEBYRANK", RANKED, "0", want - 1)
  for i = 1, #ids do
    ids[i] = ids[i]:sub(17)
  end
  return ids
end

local function pop(kind, want, stamp)
  if kind == "groups" or kind == "ordered" then
    return pop_groups(kind == "ordered" and "1" or format("%d", want / 100))
  elseif kind == "priorities" then
    return pop_ranked(want)
  elseif kind == "delayed" then
    local due = call("ZRANGEBYSCORE", DELAYED, "-inf", stamp, "LIMIT", "0", want)
    if due[1] then
      call("ZREMRANGEBYRANK", DELAYED, "0", #due - 1)
      call("RPUSH", QUEUE, unpack(due))
    end
  end
  return call("LPOP", QUEUE, want) or {}
end

--- Ends the last claim, and returns the ids of the next. A claim of one job comes with its details.
local function sync(_, arguments)
  local stamp, kind, want = open(), arguments[1], arguments[2]
  local held = call("HGET", LEASE, "ids")
  if held then
    finish(kind, cmsgpack.unpack(held), { cmsgpack.unpack(arguments[3]) }, stamp)
  end
  local ids, words = pop(kind, want, stamp), {}
  if not ids[1] then
    call("HDEL", LEASE, "ids")
    return ""
  end
  call("HMGET", RUNNING, unpack(ids))
  for i = 1, #ids do
    words[2 * i - 1], words[2 * i] = ids[i], "w/1"
  end
  add_many("HSET", RUNNING, words)
  local packed = cmsgpack.pack(ids)
  call("HSET", LEASE, "state", stamp, "ids", packed)
  return ids[2] and packed or packed .. cmsgpack.pack(call("HGETALL", DETAILS .. ids[1]))
end

redis.register_function("enqueue", enqueue)
redis.register_function("sync", sync)
