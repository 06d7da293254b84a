-- Takes back charges that a cluster made before a limit in another slot refused. It never gives back too much.

---@param key string
---@param cost number
---@param chargedAt number
local function refundWindow(key, cost, chargedAt)
  for index = -1, -call('LLEN', key), -1 do
    local at, before, after = unpack(ADMISSION, call('LINDEX', key, index))
    if at < chargedAt then return end
    if at == chargedAt and (after - before) % WRAP == cost then
      for later = index + 1, -1 do -- each later admission moves up one place, less the cost
        at, before, after = unpack(ADMISSION, call('LINDEX', key, later))
        call('LSET', key, later - 1, pack(ADMISSION, at, (before - cost) % WRAP, (after - cost) % WRAP))
      end
      call('RPOP', key)
      return
    end
  end
end

---@param key string
---@param cost number
---@param chargedAt number
---@param usedThen number
---@param creditThen number
---@param periodThen number
local function refundBucket(key, cost, chargedAt, usedThen, creditThen, periodThen)
  local state = call('GET', key)
  if not state then return end
  local at, used, credit, amount, period = unpack(LEVEL, state)
  if period ~= periodThen then return end
  -- Whatever of the cost has refilled by itself since the charge is not owed again.
  local owed, spare = refill(usedThen, creditThen, max(0, at - chargedAt), amount, period)
  if owed > cost then owed, spare = cost, 0 end
  used, credit = used - owed, credit - spare
  if credit < 0 then used, credit = used + 1, credit + period end
  if used > 0 then storeBucket(key, at, used, credit, amount, period) else call('DEL', key) end
end

for _, key in ipairs(KEYS) do
  local kind, cost, period, at, used, credit
  kind, _, cost, _, _, period, cursor = unpack(ENTRY, input, cursor)
  at, used, credit, cursor = unpack('<ddd', input, cursor)
  if kind == WINDOW then
    refundWindow(key, cost, at)
  elseif kind == BUCKET then
    refundBucket(key, cost, at, used, credit, period)
  else
    call('ZREM', key, ARGV[2])
  end
end
return ''
