-- Writes the first inputs, valid ones for each of spec/fuzz/targets.lua, into the directory given.
local TABLE = "\131\161a\147\1\203\63\240\0\0\0\0\0\1\192\2\211\128\0\0\0\0\0\0\0\195\196\2\0\255"

-- stylua: ignore
local SEEDS = {
  "r+OK\r\n:-42\r\n$-1\r\n*-1\r\n-MOVED 1 127.0.0.1:7000\r\n",
  "r*3\r\n*1\r\n$2\r\nid\r\n*0\r\n*2\r\n:9223372036854775807\r\n-ERR x\r\n",
  "r*4\r\n$8\r\njobq:job\r\n$7\r\n1|i||go\r\n$1\r\nn\r\n$2\r\n42\r\n",
  "djobq:at\n17000000000\njobq:job\n1|sifbnt|t5000k60|name\na\ntext\nb\n-7\nc\n0.1\nd\ntrue\ne\nnull\nf\n" .. TABLE,
  "djobq:job\n1|ss||name\nlonger\nx\njobq:arg:jobq:x\ny\njobq:failures\n2\njobq:run_at\n5",
  "djobq:job\n1|*||foreign" .. ("\nfield\nvalue"):rep(40),
  "m" .. TABLE,
  "m" .. ("\145"):rep(31) .. "\128",
}

for i, seed in ipairs(SEEDS) do
  local file = assert(io.open(("%s/seed-%d"):format(arg[1], i), "wb"))
  file:write(seed)
  file:close()
end
