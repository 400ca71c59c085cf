--- Calls a function of storage/ that reads many queues at once, with all of a client's queues.
---@param client any a jobq.Client
---@param read fun(queues: jobq.Partitions[], ...): jobq.Survey
---@return jobq.Survey?
---@return string? message
---@return string? code
return function(client, read, ...)
  local names, message, code = client:queues()
  if not names then
    return nil, message, code
  end
  local queues = {}
  for i, name in ipairs(names) do
    queues[i] = client:queue(name)._partitions
  end
  return read(queues, ...)
end
