-- The requests of a run. Request number n decides its caller, route and key; see workload in load.go.
-- There is no response function: wrk would then parse every header, and the load's core would set the pace.

---@type integer, integer, integer, integer, integer
local n, callers, routes, keys, each
---@type string, string
local method, ending
---@type table<integer, string>
local ready = {}

---@param args string[]
function init(args)
  n, callers, routes, keys, each = tonumber(args[1]), tonumber(args[2]), tonumber(args[3]), tonumber(args[4]), tonumber(args[5])
  method, ending = "GET", "\r\n"
  if keys > 0 then
    method, ending = "POST", "Content-Type: application/json\r\nContent-Length: " .. #args[6] .. "\r\n\r\n" .. args[6]
  end
end

---@param caller integer
---@param key string
---@return string
local function build(caller, key)
  return string.format("%s /r%d/items/7 HTTP/1.1\r\nHost: api.test\r\nX-API-Key: caller-%d\r\n%s%s", method, caller % routes, caller, key, ending)
end

---@return string
function request()
  n = n + 1
  local caller = n % callers
  if each > 0 then
    caller = caller + math.floor(n / (each * callers)) * callers
  end
  if keys > 0 then
    return build(caller, string.format("Idempotency-Key: key-%d\r\n", n % keys))
  end
  if each > 0 or callers > 1000 then
    return build(caller, "")
  end
  ready[caller] = ready[caller] or build(caller, "")
  return ready[caller]
end

---@param summary {requests: integer, duration: integer, errors: table<string, integer>}
---@param latency {percentile: fun(self, percent: number): integer}
function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("result %d %d %d %d %d %d\n", summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end
