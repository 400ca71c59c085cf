-- Asks one question of all of a client's queues.
local survey = require("jobq.storage.survey")

---@param client any a jobq.Client
---@param question jobq.Question
---@param read fun(replies: any[]): any makes a queue's value; nil leaves the queue out
---@param only? string[] the queues to ask instead
---@return jobq.Answers?
---@return string? message
---@return string? code
return function(client, question, read, only)
  local names, message, code = only, nil, nil
  if not names then
    names, message, code = client:queues()
  end
  if not names then
    return nil, message, code
  end
  local queues = {}
  for i, name in ipairs(names) do
    queues[i] = client:queue(name)._partitions
  end
  return survey.ask(queues, question, read)
end
