-- ARGV: shape, token, the receipt's life, id. Returns "ok" or "not_found".
return require("lib.once")(function()
  return require("lib.ending").cancel(ARGV[4]) > 0 and "ok" or "not_found"
end)
