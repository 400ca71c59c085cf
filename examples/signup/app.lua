-- A small app, written so that a spec can give it a client of its own.
local jobq = require("jobq")

---@param client table from jobq.new or testing.client
---@param send_mail fun(address: string, subject: string): boolean?, string?
return function(client, send_mail)
  local mail = client:queue("mail", { attempts = 4, backoff = { 60, 600, 3600 } })
  local app = { worker = client:worker({ queues = { "mail" } }) }

  function app.sign_up(address)
    return mail:enqueue_many({
      { "send", { to = address, subject = "Welcome" } },
      { "send", { to = address, subject = "How is it going?" }, { delay = 3 * 86400 } },
    })
  end

  app.worker:handle("send", function(args, job)
    if not args.to:find("@", 1, true) then
      return jobq.fatal("not an address")
    end
    job:progress("sending")
    return send_mail(args.to, args.subject)
  end)

  return app
end
