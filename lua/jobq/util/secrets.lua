-- Keeps secrets out of the text that is made of a table, such as a request that a handler has raised as its error.
local secrets = {}

local MASK = "***"

-- A name is split into words. The first of these may be any part of one, and the others have to be a whole word.
-- stylua: ignore
local PARTS = {
  "passw", "passphrase", "secret", "token", "authoriz", "authoris", "credential", "cookie", "apikey", "accesskey",
  "privatekey",
}
local WORDS = { auth = true, pass = true, pwd = true, key = true, jwt = true, session = true, signature = true }

---@param name string
---@return boolean
local function is_secret_name(name)
  for word in name:gsub("(%l)(%u)", "%1 %2"):lower():gmatch("%a+") do
    for _, part in ipairs(PARTS) do
      if WORDS[word] or word:find(part, 1, true) then
        return true
      end
    end
  end
  return false
end

--- Masks a URL's login and secret parameters, and a bearer token.
---@param text string
---@return string
function secrets.masked(text)
  local masked = text:gsub("://%S*@", "://" .. MASK .. "@"):gsub("([Bb]earer +)%S+", "%1" .. MASK)
  return (
    masked:gsub("([?&])([%w_-]+)=[^&%s]*", function(separator, name)
      return is_secret_name(name) and separator .. name .. "=" .. MASK or nil
    end)
  )
end

--- Returns what may be shown of a field's value.
---@param name string|number
---@param value string
---@return string
function secrets.shown(name, value)
  return type(name) == "string" and is_secret_name(name) and MASK or secrets.masked(value)
end

return secrets
