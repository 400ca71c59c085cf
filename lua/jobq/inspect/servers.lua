-- Direct access to the servers behind a client, for jobq doctor.
local servers = {}

---@class jobq.Primary
---@field name string
---@field config jobq.Config
---@field connect fun(): jobq.Failure? only tries to log in
---@field ask jobq.Ask

---@param client jobq.Client
---@return jobq.Primary[] primaries
---@return jobq.Failure?
function servers.primaries(client)
  local router, primaries, seen = client._router, {}, {}
  local first, problem = router.topology:locate(0, router:deadline())
  for _, node in pairs(first and router.topology.owners or { first }) do
    if not seen[node.name] then
      local primary, endpoint = { name = node.name, config = router.config }, router:endpoint(node)
      function primary.connect()
        local connection, failure = endpoint:connect(router:deadline())
        return connection and connection:release() or failure
      end
      function primary.ask(...)
        return endpoint:ask({ ... }, router:deadline())
      end
      primaries[#primaries + 1], seen[node.name] = primary, true
    end
  end
  table.sort(primaries, function(a, b)
    return a.name < b.name
  end)
  return primaries, problem
end

return servers
