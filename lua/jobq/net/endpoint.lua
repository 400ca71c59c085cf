-- One server and how to log in to it, and the connections that result.
-- A connection is taken out of its pool for each use and returns only when all its replies have been read, so an
-- interrupted call leaves no reply for the next.
local Pool = require("jobq.runtime.pool")
local core = require("jobq.core")
local failure = require("jobq.net.failure")
local read_password = require("jobq.net.password")
local runtime = require("jobq.runtime")

---@class jobq.Connection
---@field endpoint jobq.Endpoint
---@field runtime jobq.Runtime
---@field generation integer of its pool when it was taken
---@field socket table
---@field reader table
---@field reused boolean it came from the pool
local Connection = {}
Connection.__index = Connection

function Connection:close()
  self.socket:close()
  self.reader:close()
end

--- Closes a connection that has failed, and the idle ones, which would fail in the same way. If several fail
--- together, only the first clears the pool.
function Connection:discard()
  self:close()
  if self.reused and self.generation == self.endpoint.pool:generation() then
    self.endpoint.pool:clear()
  end
end

function Connection:release()
  self.runtime.release(self.endpoint.pool, self.socket)
  self.endpoint.reader = self.reader
end

---@param bytes string
---@param deadline number
---@return boolean? sent
---@return jobq.Failure?
function Connection:send(bytes, deadline)
  local sent, problem, final = self.socket:send(bytes, deadline)
  if not sent then
    self:discard()
    return nil, failure.of_link(self.endpoint.node, "write to", problem, final)
  end
  return true
end

---@alias jobq.Replies {[integer]: any, errors?: integer[], unconfirmed?: string, strlists?: boolean}

---@param replies jobq.Replies to fill
---@param count integer
---@param deadline number
---@param first_byte_by? number an earlier deadline for the first byte
---@return jobq.Replies?
---@return jobq.Failure?
function Connection:receive(replies, count, deadline, first_byte_by)
  while true do
    local bytes, problem, final = self.socket:receive(first_byte_by or deadline)
    first_byte_by = nil
    local have = bytes and self.reader:feed(bytes, replies)
    if have == count then
      return replies
    elseif not have or have > count then
      self:discard()
      local garbage = bytes and "its answer is not the Redis protocol"
      return nil, failure.of_link(self.endpoint.node, "read from", garbage or problem, garbage and true or final)
    end
  end
end

---@param commands (string|number)[][]
---@param deadline number
---@return jobq.Replies?
---@return jobq.Failure?
function Connection:ask(commands, deadline)
  local bytes = {}
  for i, words in ipairs(commands) do
    bytes[i] = core.command(words)
  end
  local sent, problem = self:send(table.concat(bytes), deadline)
  if not sent then
    return nil, problem
  end
  return self:receive({}, #commands, deadline)
end

---@class jobq.Login
---@field username? string
---@field password? string
---@field password_file? string
---@field db? integer
---@field primary? boolean refuse a server that is not a primary
---@field purpose? string connections for different purposes have different pools

---@class jobq.Endpoint
---@field node jobq.Node
---@field login jobq.Login
---@field pool jobq.Pool
---@field reader? table kept for the next connection
---@field had_password? boolean
---@field backoff? {failure: jobq.Failure, until_time: number}
local Endpoint = {}
Endpoint.__index = Endpoint

---@param node jobq.Node
---@param login jobq.Login
---@param tls? table
---@return jobq.Endpoint
function Endpoint.new(node, login, tls)
  local identity = core.sha1(core.pack({ login, tls }, "login"))
  local pool = Pool.new({ node = node, tls = tls, identity = identity, unbounded = login.purpose ~= nil })
  return setmetatable({ node = node, login = login, pool = pool }, Endpoint)
end

---@param connection jobq.Connection
---@param deadline number
---@return jobq.Failure?
function Endpoint:log_in(connection, deadline)
  local login, commands = self.login, {}
  local password, unreadable = read_password(login)
  if unreadable then -- a file that has worked before may be half-way through a rotation
    return { message = unreadable, code = "auth", kind = "password_file", temporary = self.had_password }
  elseif login.username or password then
    self.had_password = true
    commands[1] = login.username and { "AUTH", login.username, password or "" } or { "AUTH", password }
  end
  commands[#commands + 1] = (login.db or 0) ~= 0 and { "SELECT", login.db } or nil
  commands[#commands + 1] = login.primary and { "ROLE" } or nil
  -- A server that wants a password, TLS or a certificate may just hang up. On a job, the outcome would be unknown.
  commands[1] = commands[1] or { "PING" }
  local replies, problem = connection:ask(commands, deadline)
  if replies and replies.errors then
    local command, text = commands[replies.errors[1]][1], replies[replies.errors[1]].err
    if command == "AUTH" then
      return failure.of_login(self.node, text, password or "")
    elseif command == "ROLE" and text:find("^ERR unknown command") then
      return nil -- On a server without it, Sentinel's word has to do.
    end
    local refused = text:find("^NOAUTH") or text:find("^DENIED") or text:find("max number of clients")
    return (command ~= "PING" or refused) and failure.of_reply(self.node, text) or nil
  elseif replies and login.primary and (type(replies[#replies]) ~= "table" or replies[#replies][1] ~= "master") then
    return failure.temporary("READONLY", ("Redis at %s is not a primary"):format(self.node.name))
  elseif problem and problem.temporary and not problem.timed_out and not self.pool.tls then
    problem.message = problem.message .. " (before its first answer: does it need rediss://?)"
  end
  return problem
end

---@param deadline number
---@return jobq.Connection?
---@return jobq.Failure?
function Endpoint:open(deadline)
  local current, generation = runtime.current(), self.pool:generation()
  local socket, state, final = current.connect(self.pool, deadline)
  if not socket then
    return nil, failure.of_link(self.node, "connect to", state, final)
  end
  local connection = setmetatable({
    endpoint = self,
    runtime = current,
    generation = generation,
    socket = socket,
    reader = self.reader or core.reader(),
    reused = state == "reused",
  }, Connection)
  self.reader = nil
  local problem = state == "new" and self:log_in(connection, deadline)
  if problem then
    connection:close()
    return nil, problem
  end
  return connection
end

--- A worker opens a listening connection (one with a purpose) for each partition. After one has timed out, the others
--- fail at once for as long as that took. Otherwise one silent node would take all of the worker's time.
---@param deadline number
---@return jobq.Connection?
---@return jobq.Failure?
function Endpoint:connect(deadline)
  if not self.login.purpose then
    return self:open(deadline)
  end
  local began = core.now()
  if self.backoff and began < self.backoff.until_time then
    return nil, self.backoff.failure
  end
  local connection, problem = self:open(deadline)
  self.backoff = problem and problem.timed_out and { failure = problem, until_time = 2 * core.now() - began } or nil
  return connection, problem
end

--- One command, with no second try.
---@param words (string|number)[]
---@param deadline number
---@return any reply
---@return jobq.Failure?
function Endpoint:ask(words, deadline)
  local connection, problem = self:connect(deadline)
  if not connection then
    return nil, problem
  end
  local replies
  replies, problem = connection:ask({ words }, deadline)
  if not replies then
    return nil, problem
  end
  connection:release()
  if replies.errors then
    return nil, failure.of_reply(self.node, replies[1].err)
  end
  return replies[1]
end

function Endpoint:close()
  self.pool:close()
  self.reader = nil
end

return Endpoint
