-- ARGV: shape, token, the receipt's life, id. Returns "ok" or "not_found".
return require("shared.once")(function()
  return require("shared.ending").cancel(ARGV[4]) > 0 and "ok" or "not_found"
end)
