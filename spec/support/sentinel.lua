-- A primary and a replica under real Sentinels, and their failovers. `options` is for `lab:connect`.
local Lab = require("spec.support.lab")
local servers = require("spec.support.servers")

local HOST, must = servers.HOST, servers.must

local Sentinel = {}
Sentinel.__index = Sentinel

--- A primary and a replica under Sentinels: {primary, replica, sentinels, name, options}.
--- Options: `sentinels` (3), `config` for the two servers, `certs`, `down_after` (seconds), the Sentinels' `password`.
function Sentinel.start(lab, options)
  options = options or {}
  local self = setmetatable({ name = "main", sentinels = {} }, Sentinel)
  self.primary, self.replica = servers.pair(lab, options.config, options.certs)
  local command = Lab.write(lab:path(".sh"), '#!/bin/sh\nexec "${JOBQ_REDIS_SERVER:-redis-server}" "$1" --sentinel\n')
  lab:shell("chmod +x " .. command)
  local count, nodes, password = options.sentinels or 3, {}, (options.config or {}).requirepass
  for i = 1, count do
    self.sentinels[i] = servers.start_node(lab, {
      ("sentinel monitor main %s %d %d"):format(HOST, self.primary.port, math.floor(count / 2) + 1),
      ("sentinel down-after-milliseconds main %d"):format((options.down_after or 1) * 1000),
      "sentinel failover-timeout main 2000",
      password and "sentinel auth-pass main " .. password or "",
      requirepass = options.password,
    }, options.certs, command)
    nodes[i] = self.sentinels[i].address
  end
  for _, sentinel in ipairs(self.sentinels) do
    Lab.eventually(function()
      return (Lab.ask(sentinel, "SENTINEL", "ckquorum", "main") or ""):find("^OK " .. count), "no quorum"
    end)
  end
  self.options = { sentinel = { name = self.name, nodes = nodes, password = options.password } }
  self.options.tls = options.certs and { ca_file = options.certs.ca_file }
  return self
end

--- Waits until the running Sentinels name the replica, then swaps `primary` and `replica`.
function Sentinel:await_promotion()
  for _, sentinel in ipairs(self.sentinels) do
    Lab.eventually(function()
      local address = sentinel.pid and must(sentinel, "SENTINEL", "get-master-addr-by-name", self.name)
      return not address or tonumber(address[2]) == self.replica.port, "no promotion"
    end, 60)
  end
  self.primary, self.replica = self.replica, self.primary
end

--- A manual failover. As in production, the old primary goes on taking writes: `rejoin` ends that.
function Sentinel:failover()
  local sentinel = self.sentinels[1]
  Lab.eventually(function() -- On a busy machine a Sentinel can give a failover up, and then has to be asked again.
    local state = table.concat(must(sentinel, "SENTINEL", "master", self.name), " ")
    if tonumber(must(sentinel, "SENTINEL", "get-master-addr-by-name", self.name)[2]) == self.replica.port then
      return true
    elseif not state:find("failover_in_progress", 1, true) then
      Lab.ask(sentinel, "SENTINEL", "failover", self.name)
    end
    return false, state
  end, 90)
  self:await_promotion()
end

--- Kills the primary, and waits for the Sentinels to replace it.
function Sentinel:crash()
  self.primary:kill()
  self:await_promotion()
end

--- Makes the old primary a replica, restarting it if it is down.
function Sentinel:rejoin()
  if not self.replica.pid then
    self.replica.config.replicaof = HOST .. " " .. self.primary.port
    self.replica:restart()
    -- A Sentinel that had seen it as a primary would demote it just after its next promotion.
    assert(must(self.replica, "ROLE")[1] == "slave", "it has not come back as a replica")
  end
  servers.follow(self.replica, self.primary)
end

return Sentinel
