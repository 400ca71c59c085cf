-- Does nothing but what some servers refuse: it reads a key that it has not declared, and uses MessagePack.
-- It has two keys with one hash tag, and returns 1.

---@param call jobq.script.Call
local function run(call)
  redis.call("EXISTS", call.keys[1] .. ":undeclared")
  return cmsgpack.unpack(struct.pack("B", 1))
end

return { mode = "read", opens = "nothing", run = run }
