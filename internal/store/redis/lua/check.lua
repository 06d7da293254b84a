-- Tries each command that the other scripts use, so that a missing permission shows at start and by name.
local key = KEYS[1]
for _, command in ipairs({
  { 'TIME' }, { 'DEL', key }, { 'SET', key, '', 'PX', '1000' }, { 'GET', key }, { 'PTTL', key }, { 'DEL', key },
  { 'PEXPIRE', key, '1000' }, { 'LLEN', key }, { 'LINDEX', key, '0' }, { 'LTRIM', key, '0', '-1' }, { 'RPOP', key },
  { 'RPUSH', key, '' }, { 'LSET', key, '0', '' }, { 'DEL', key },
  { 'ZADD', key, '0', '' }, { 'ZCOUNT', key, '0', '0' }, { 'ZREMRANGEBYSCORE', key, '1', '1' }, { 'ZREM', key, '' },
}) do
  local reply = redis.pcall(unpack(command))
  if type(reply) == 'table' and reply.err then
    redis.pcall('DEL', key)
    return redis.error_reply('ERR cannot run ' .. command[1] .. ': ' .. reply.err)
  end
end
return ''
