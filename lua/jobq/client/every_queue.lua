-- Asks one question of all of a client's queues.
local survey = require("jobq.storage.survey")

---@param client any a jobq.Client
---@param question jobq.Question
---@param read fun(replies: any[]): any makes a queue's value; nil leaves the queue out
---@return jobq.Answers?
---@return string? message
---@return string? code
return function(client, question, read)
  local names, message, code = client:queues()
  if not names then
    return nil, message, code
  end
  local queues = {}
  for i, name in ipairs(names) do
    queues[i] = client:queue(name)._partitions
  end
  return survey.ask(queues, question, read)
end
