-- Each script but check.lua runs with prelude.lua before it, whose locals it uses.
std = 'lua51'
read_globals = { 'redis', 'struct', 'KEYS', 'ARGV' }
files['prelude.lua'] = { ignore = { '211' } }
local prelude = {
  globals = { 'cursor' },
  read_globals = {
    'call', 'pack', 'format', 'floor', 'min', 'max', 'WINDOW', 'BUCKET', 'ENTRY', 'LEVEL', 'ADMISSION', 'WRAP',
    'input', 'now', 'ttl', 'keep', 'divide', 'refill', 'storeBucket', 'holdSlot',
  },
}
files['take.lua'], files['refund.lua'], files['renew.lua'] = prelude, prelude, prelude
