-- How a job's hash holds its log and its history. The scripts in src/scripts embed this file too.
--
-- The field jobq:log is a MessagePack list of lines, each a list of its time, its attempt and its message. All headers
-- have a fixed size, so that a script finds a line's end without decoding it. src/worker/log_lines.c writes the lines.
--
-- The field jobq:history is a MessagePack list of runs. Each is a list of its attempt, its end, its worker, its
-- outcome, its error and its step's key, with false for what it lacks.
local story = {
  MAX_LINES = 1000,
  MAX_LOG_BYTES = 64 * 1024, -- of the messages
  MAX_LINE_BYTES = 8 * 1024,
  LIST_HEADER = 3,
  LINE_HEADER = 18,
  MAX_RUNS = 20,
  MAX_ERROR_BYTES = 1000,
}

--- Cuts an error for the history, and splits no character of UTF-8.
---@param message string
---@return string
function story.cut_error(message)
  if #message <= story.MAX_ERROR_BYTES then
    return message
  end
  local start = message:sub(1, story.MAX_ERROR_BYTES - 2)
  return (start:match("^(.*)[\194-\244][\128-\191]?[\128-\191]?[\128-\191]?$") or start:sub(1, -2)) .. "..."
end

---@param count number of its lines
---@return string
function story.log_header(count)
  return string.char(0xdc, math.floor(count / 256), count % 256)
end

--- Returns where the line after one starts.
---@param lines string
---@param at number
---@return number
function story.next_line(lines, at)
  local high, low = lines:byte(at + story.LINE_HEADER - 2, at + story.LINE_HEADER - 1)
  return at + story.LINE_HEADER + (low and high * 256 + low or #lines)
end

--- Returns a log of the newest of some lines that fit into one.
---@param lines string
---@param count number
---@return string
function story.to_log(lines, count)
  local at = 1
  while count > story.MAX_LINES or #lines - at + 1 - count * story.LINE_HEADER > story.MAX_LOG_BYTES do
    at = story.next_line(lines, at)
    count = count - 1
  end
  return story.log_header(count) .. lines:sub(at)
end

return story
