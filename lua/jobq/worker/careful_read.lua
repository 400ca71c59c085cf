-- Reads a claim's details in small pieces, after a connection was lost during a read. Redis closes a connection whose
-- replies pass its client-output-buffer-limit, so the same read might fail every time.
local core = require("jobq.core")
local round_trip = require("jobq.net.round_trip")

local PIECE_BYTES = 64 * 1024
local TRIES = 3
local UNREADABLE = "its details of %.1f MiB cannot be read, although Redis answers other calls: %s"
local CLOSED = "Redis closes the connection, as it does past its client-output-buffer-limit"
local SLOW = "they do not arrive within the client's timeout"

---@param router jobq.Router
---@param request table
---@param options? {strlists: boolean}
---@return any[]? replies
---@return jobq.Failure
local function ask(router, request, options)
  round_trip(router, { request }, options):receive()
  return request.replies, request.failure
end

--- Reads some of a claim's jobs. A single large one that fails again and again, while Redis answers in between, gets
--- the reason in place of its details.
---@param router jobq.Router
---@param claim jobq.Claim
---@param piece {first: integer, last: integer, bytes: number, name: string}
---@return any[]? details
---@return jobq.Failure?
local function read_piece(router, claim, piece)
  local partition = claim.source.partition
  local count = piece.last - piece.first + 1
  local ids = table.move(claim.ids, piece.first, piece.last, 1, {})
  local adopted = claim.adopted and table.move(claim.adopted, piece.first, piece.last, 1, {})
  local bytes = core.read_details(ids, partition.keys.details, adopted, partition.keys.adopted)
  for try = 1, TRIES do
    local request = { slot = partition.slot, bytes = bytes, count = count, reads = true }
    local details, failure = ask(router, request, { strlists = true })
    if details or piece.bytes <= PIECE_BYTES or failure.kind ~= "connection" then
      return details, failure
    elseif not ask(router, partition:request("sizes", ids)) then
      return nil, failure
    elseif try == TRIES then
      local problem = UNREADABLE:format(piece.bytes / 2 ^ 20, failure.timed_out and SLOW or CLOSED)
      return { { problem = problem, name = piece.name } }
    end
  end
end

---@param router jobq.Router
---@param claim jobq.Claim
---@return any[]? details as jobq.Claim has them
---@return jobq.Failure?
return function(router, claim)
  local replies, failure = ask(router, claim.source.partition:request("sizes", claim.ids))
  if not replies then
    return nil, failure
  end
  local pieces, all = {}, {}
  for position, measured in ipairs(replies[1]) do
    local piece = pieces[#pieces]
    if not piece or piece.bytes + measured[1] > PIECE_BYTES then
      piece = { first = position, bytes = 0, name = measured[2] }
      pieces[#pieces + 1] = piece
    end
    piece.last = position
    piece.bytes = piece.bytes + measured[1]
  end
  for _, piece in ipairs(pieces) do
    local details, why = read_piece(router, claim, piece)
    if not details then
      return nil, why
    end
    table.move(details, 1, #details, piece.first, all)
  end
  return all
end
