-- Cancels every live copy of an id. ARGV: schema, token, the receipt's life, id. Returns "ok" or "not_found".
-- In place of "ok", "posted" says that it has left messages to deliver.
return require("lib.once")(function()
  return require("lib.cancel")(ARGV[4]) > 0 and require("lib.script").success() or "not_found"
end)
