-- A DNS server on loopback for nginx's resolver. It gives the same IPv4 addresses for any name.
local files = require("spec.support.files")

local SERVER = [[
  local udp = require("socket").udp()
  assert(udp:setsockname("127.0.0.1", 0))
  print((select(2, udp:getsockname()))) io.stdout:flush()
  while true do
    local query, host, port = udp:receivefrom()
    local records = {}
    for line in io.lines(%q) do
      local address = line:gsub("(%%d+)%%.?", string.char)
      records[#records + 1] = "\192\12\0\1\0\1\0\0\0\0\0\4" .. address
    end
    if records[1] then
      local head = query:sub(1, 2) .. "\129\128\0\1\0" .. string.char(#records) .. "\0\0\0\0"
      udp:sendto(head .. query:sub(13) .. table.concat(records), host, port)
    end
  end
]]

--- Returns `directive` for nginx's http block, and `answer(addresses)`. While it has no address it is silent.
return function(lab)
  local path = files.write(lab:path(), "")
  local port = lab:lua(SERVER:format(path)):await_lines()[1]
  return {
    directive = ("resolver 127.0.0.1:%s valid=1s ipv6=off;"):format(port),
    answer = function(addresses)
      assert(os.rename(files.write(lab:path(), table.concat(addresses, "\n")), path))
    end,
  }
end
