-- An order back end: reserve, charge, wait for the provider's webhook and an approval, ship, and undo on failure.
-- `db` is a connection of LuaSQL, and `services` has the calls to the warehouse, the payment provider and the courier.
local jobq = require("jobq")
local outbox = require("jobq.outbox")

local APPROVAL_FROM = 1000

local function add_handlers(worker, services)
  worker:handle("order", function(order, job)
    job:undo("release", { "release", { order = order.id, key = job.idempotency_key }, { attempts = 50 } })
    job:step("reserve", function()
      return services.reserve(order.id, job.idempotency_key)
    end)

    job:undo("refund", { "refund", { order = order.id, key = job.idempotency_key }, { attempts = 50 } })
    job:step("charge", function()
      return services.charge(order.id, order.amount, job.idempotency_key)
    end, { attempts = 10, backoff = 5 })
    if not job:receive("payment", "paid:" .. order.id, { timeout = 900 }) then
      return jobq.fatal("the payment never came")
    end

    if order.amount >= APPROVAL_FROM then
      local answers = { "approved:" .. order.id, "refused:" .. order.id }
      local _, answer = job:receive("approval", answers, { timeout = 3 * 86400 })
      if answer ~= answers[1] then
        return jobq.fatal("nobody approved it")
      end
    end

    local done = job:await("prepare", { label = { "label", order }, invoice = { "invoice", order } })
    return job:step("ship", function()
      return services.ship(order.id, done.label)
    end)
  end)

  -- An undo also runs if its step never happened, so these two calls do nothing for a key that they do not know.
  for _, name in ipairs({ "release", "refund" }) do
    worker:handle(name, function(args)
      return services[name](args.order, args.key)
    end)
  end
  for _, name in ipairs({ "label", "invoice" }) do
    worker:handle(name, function(order)
      return services[name](order.id)
    end)
  end
  return worker
end

local function outbox_of(db)
  return {
    read = function(limit)
      local query = "SELECT id, line FROM outbox WHERE error IS NULL ORDER BY id LIMIT %d"
      local cursor, rows = assert(db:execute(query:format(limit))), {}
      for key, line in cursor.fetch, cursor do
        table.insert(rows, { key = key, line = line })
      end
      return rows
    end,
    delete = function(keys)
      return db:execute(("DELETE FROM outbox WHERE id IN (%s)"):format(table.concat(keys, ",")))
    end,
    reject = function(key, message)
      return db:execute(("UPDATE outbox SET error = '%s' WHERE id = %s"):format(db:escape(message), key))
    end,
  }
end

return function(client, db, services)
  local orders = client:queue("orders", { keep = 86400 })
  local app = { worker = add_handlers(client:worker({ queues = { "orders" } }), services) }

  --- Stores an order and its job in one transaction, so there is never one without the other.
  function app.place(id, amount)
    local line = assert(orders:prepare("order", { id = id, amount = amount }, { id = id }))
    assert(db:execute("BEGIN"))
    assert(db:execute(("INSERT INTO outbox (line) VALUES ('%s')"):format(db:escape(line))))
    local ok, problem = db:execute(("INSERT INTO orders (id, amount) VALUES (%d, %d)"):format(id, amount))
    assert(db:execute(ok and "COMMIT" or "ROLLBACK"))
    return ok, problem
  end

  --- Call this after each order, and also every few seconds, for those whose process died in between.
  function app.relay()
    return outbox.relay(client, outbox_of(db))
  end

  function app.on_webhook(event)
    return orders:signal("paid:" .. event.order, event)
  end

  function app.decide(id, is_approved)
    return orders:signal((is_approved and "approved:" or "refused:") .. id)
  end

  function app.cancel(id)
    return orders:cancel(id)
  end

  return app
end
