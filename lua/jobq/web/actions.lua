-- What the buttons do. Each action returns the page to show next, and perhaps a count for its notice.
local errors = require("jobq.queue.errors")
local http = require("jobq.web.http")
local queue_page = require("jobq.web.queue")
local text = require("jobq.web.text")

local must = http.must

local actions = {}

---@type table<string, {notice: string, apply: fun(queue: any, query: table): table}>
local ACTIONS = {
  pause = {
    notice = "Paused. Jobs that are running will finish.",
    apply = function(queue)
      return must(queue:pause()) and {}
    end,
  },
  resume = {
    notice = "Resumed.",
    apply = function(queue)
      return must(queue:resume()) and {}
    end,
  },
  retry = {
    notice = "The job was put back in the queue.",
    apply = function(queue, query)
      return must(queue:retry(query.id or "")) and { id = query.id }
    end,
  },
  cancel = {
    notice = "The job was cancelled.",
    apply = function(queue, query)
      return must(queue:cancel(query.id or "")) and {}
    end,
  },
  retry_all = {
    notice = "Jobs put back in the queue: %s.",
    apply = function(queue)
      return { count = must(queue:retry_dead()) }
    end,
  },
  retry_group = {
    notice = "Jobs put back in the queue: %s.",
    apply = function(queue, query)
      for _, group in ipairs((must(errors.groups(queue)))) do
        if queue_page.group_key(group) == query.group then
          return { view = "errors", count = must(queue:retry_dead({ name = group.name, error = group.error })) }
        end
      end
      return { view = "errors", count = 0 }
    end,
  },
}

---@param visit jobq.Visit
---@param name? string
---@return string link
function actions.apply(visit, name)
  local action = ACTIONS[name] or http.refuse(400, "There is no such action.")
  local queue = queue_page.named(visit)
  local following = action.apply(queue, visit.query)
  following.queue, following.did = queue.name, name
  return http.link(following)
end

--- A link picks one of the fixed notices, and cannot put words of its own on the page.
---@param query table<string, string>
---@return string?
function actions.notice(query)
  local action = ACTIONS[query.did]
  return action and action.notice:format(text.count(tonumber((query.count or ""):match("^%d+$")) or 0))
end

return actions
