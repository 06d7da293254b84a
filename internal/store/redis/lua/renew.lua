-- Gives a holder a fresh lease on one slot.
holdSlot(KEYS[1], ARGV[2], (unpack('<d', input, cursor)))
return ''
