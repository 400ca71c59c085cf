-- Places for an outbox: a table in SQLite or PostgreSQL, through LuaSQL, or a list in Redis. Each has `transaction`,
-- which stores lines and then commits or rolls back, and `callbacks` for jobq.outbox.relay.
local Endpoint = require("jobq.net.endpoint")
local core = require("jobq.core")
local url = require("jobq.util.url")

local databases = {}

local KEY_TYPES = { sqlite3 = "INTEGER PRIMARY KEY AUTOINCREMENT", postgres = "BIGSERIAL PRIMARY KEY" }
local BUSY_TIMEOUT = 60000

local function open_sql(driver, source)
  local environment = require("luasql." .. driver)[driver]()
  local connection = assert(environment:connect(source, driver == "sqlite3" and BUSY_TIMEOUT or nil))
  local self = { callbacks = {} }
  local function execute(statement, ...)
    local result = assert(connection:execute(statement:format(...)))
    return type(result) == "userdata" and result:close()
  end
  local function rows_of(statement)
    local cursor, rows = assert(connection:execute(statement)), {}
    for key, line in cursor.fetch, cursor do
      rows[#rows + 1] = { key = key, line = line }
    end
    return rows
  end
  execute(driver == "sqlite3" and "PRAGMA synchronous = OFF" or "SET client_min_messages = error")
  function self.create()
    execute("CREATE TABLE outbox (id %s, line TEXT NOT NULL, error TEXT)", KEY_TYPES[driver])
  end
  function self.transaction(lines, commits)
    execute(driver == "sqlite3" and "BEGIN IMMEDIATE" or "BEGIN")
    for _, line in ipairs(lines) do
      execute("INSERT INTO outbox (line) VALUES ('%s')", connection:escape(line))
    end
    execute(commits and "COMMIT" or "ROLLBACK")
  end
  function self.callbacks.read(limit)
    return rows_of(("SELECT id, line FROM outbox WHERE error IS NULL ORDER BY id LIMIT %d"):format(limit))
  end
  function self.callbacks.delete(keys)
    execute("DELETE FROM outbox WHERE id IN (%s)", table.concat(keys, ","))
  end
  function self.callbacks.reject(key, message)
    execute("UPDATE outbox SET error = '%s' WHERE id = %s", connection:escape(message), key)
  end
  function self.rejections()
    local messages = {}
    for i, row in ipairs(rows_of("SELECT id, error FROM outbox WHERE error IS NOT NULL ORDER BY id")) do
      messages[i] = row.line
    end
    return messages
  end
  function self.close()
    connection:close()
    environment:close()
  end
  return self
end

--- A line is its own key, so two relays never remove each other's.
local function open_list(socket)
  local endpoint, self = Endpoint.new(url.node(socket), {}), { callbacks = {}, create = function() end }
  local function ask(...)
    return assert(endpoint:ask({ ... }, core.now() + 60))
  end
  function self.transaction(lines, commits)
    ask("MULTI")
    for _, line in ipairs(lines) do
      ask("RPUSH", "app:outbox", line)
    end
    ask(commits and "EXEC" or "DISCARD")
  end
  function self.callbacks.read(limit)
    local rows = {}
    for i, line in ipairs(ask("LRANGE", "app:outbox", 0, limit - 1)) do
      rows[i] = { line, line }
    end
    return rows
  end
  function self.callbacks.delete(keys)
    local script = "for _, line in ipairs(ARGV) do redis.call('LREM', KEYS[1], 1, line) end return 1"
    ask("EVAL", script, 1, "app:outbox", (table.unpack or unpack)(keys))
  end
  function self.callbacks.reject(key, message)
    ask("RPUSH", "app:rejected", message)
    ask("LREM", "app:outbox", 1, key)
  end
  function self.rejections()
    return ask("LRANGE", "app:rejected", 0, -1)
  end
  function self.close()
    endpoint:close()
  end
  return self
end

--- `place` is {"sqlite3", a path}, {"postgres", a connection string} or {"redis", a socket}.
function databases.open(place)
  return place[1] == "redis" and open_list(place[2]) or open_sql(place[1], place[2])
end

--- Starts PostgreSQL on loopback, and returns its place. It refuses to run as root.
function databases.start_postgres(lab)
  local programs = assert(lab:shell("ls -d /usr/lib/postgresql/*/bin"):match("(%S+)%s*$"))
  local as_user = lab:shell("id -u") == "0\n" and "setpriv --reuid=nobody --regid=nogroup --clear-groups " or ""
  local listener = assert(require("socket").bind("127.0.0.1", 0))
  local dir, port = lab:path(), select(2, listener:getsockname())
  local create = "chmod 755 %s && mkdir -m 777 %s && cd / && %s%s/initdb --no-sync -A trust -U jobq %s/data"
  local output, status = lab:shell(create:format(lab.dir, dir, as_user, programs, dir))
  assert(status == 0, output)
  listener:close()
  local start = "cd / && exec %s%s/postgres -F -D %s/data -h 127.0.0.1 -p %s -k ''"
  local server = lab:spawn({ "/bin/sh", "-c", start:format(as_user, programs, dir, port) })
  lab:defer(function()
    server:signal("QUIT")
    server:wait()
  end)
  lab.eventually(function()
    return server:output():find("ready to accept connections"), server:output()
  end)
  return { "postgres", ("host=127.0.0.1 port=%s user=jobq dbname=postgres"):format(port) }
end

return databases
