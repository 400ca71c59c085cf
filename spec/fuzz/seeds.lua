-- Writes the first inputs, valid ones for each of spec/fuzz/targets.lua, into the directory given.
local TABLE = "\131\161a\147\1\203\63\240\0\0\0\0\0\1\192\2\211\128\0\0\0\0\0\0\0\195\196\2\0\255"

local function zone_block(width)
  local counts = string.pack(">I4I4I4I4I4I4", 0, 0, 0, 2, 2, 4)
  local times = string.pack((">i%d"):format(width):rep(2), 1790000000, 1800003600)
  return "TZif2"
    .. ("\0"):rep(15)
    .. counts
    .. times
    .. "\1\0"
    .. string.pack(">i4BBi4BB", 3600, 0, 0, 7200, 1, 0)
    .. "ABC\0"
end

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
  [=[i{"id":1,"name":"a","args":{"a":1.0,"b":{"$bytes":"ff"},"c":{"$map":[[1,{"$float":"nan"}],[true,[null,{}]]]}}}]=],
  [[i{"id":"a","name":"a","state":"done","attempt":2,"result":9223372036854775807,"progress":0.5,"meta":{"t":"\n"},]]
    .. [["opts":{"keep":60,"backoff":[1,2.0],"expires":5,"dedup":"forever"},"enqueued_at":1800000000.5,"error":"x"}]],
  [=[p{"queue":"q","token":"t-1","name":"a","args":{"a":1.0,"b":{"$bytes":"ff"},"c":["\ud83d\ude00",null,-1e3]}}]=],
  [[p{"queue":"q","token":"t","id":7,"name":"a","group":"g","derived":true,"meta":{"t":1},"state":"delayed",]]
    .. [["opts":{"backoff":[1,2.0],"dedup":false,"timeout":"forever"},"attempt":0,"run_at":1800000000.5}]],
  "z" .. zone_block(4) .. zone_block(8) .. "\nCET-1CEST,M3.5.0,M10.5.0/3\n",
  "z" .. zone_block(4) .. zone_block(8) .. "\n<-03>3:30<-02>2,J60/-1:30,300/25\n",
  [[i{"kind":"settings","settings":{"rate":[5,1.0],"ordered":true,"foreign_options":{"attempts":2}}}]],
  [[i{"kind":"group","group":"g","settings":{"concurrency":2},"paused":true}]],
  [[i{"kind":"schedule","key":"k","name":"a","args":{"a":1},"cron":"0 3 * * *","opts":{"keep":60},"tags":["t"]}]],
  [[i{"kind":"signal","signal":"paid","value":{"a":1.0},"sent_at":1800000000,"ends_at":1800000060}]],
  [[i{"kind":"marker","marker":"m","enqueued_at":1800000000.5,"grouped":true}]],
  "h\146\147\205\1\0\1\162hi\150\1\2\161w\166failed\194\194",
  "happ.lua:7: redis://user:secret@10.0.0.1:7000 said 451 {\"error\":\"card_declined\"} password=x [::1]",
  "sundo:" .. ("0f"):rep(10) .. ":3",
  "b5s, 1m,0.25,6h",
  "ss4:pagez3:napa0:",
  "schild:" .. ("0f"):rep(16) .. ":12",
  "s1 0 4 mail job:1",
  "sf2:dead:no_20room",
  "s180000000 10 5 4 1 20 1500",
  "srate=5 per=1000 ordered=1",
  "t100/5m",
  "t2030-01-31T09:00:05.5+01:00",
  't{"keep": "forever", "backoff": [1, 2]}',
  "trediss://user:p%40ss@[::1]:7000/2?db=3",
  "t*/5 1-3,7 * jan-mar fri-sun",
  "ba5l1000l60000c5x9d-1",
  "ba-2",
}

for i, seed in ipairs(SEEDS) do
  local file = assert(io.open(("%s/seed-%d"):format(arg[1], i), "wb"))
  file:write(seed)
  file:close()
end
