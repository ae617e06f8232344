-- Runs the rest of the batch.

local function run(index, kind, ...)
  if on_partition[kind] then
    save()
    return on_partition[kind](...)
  end
  keys_taken = keys_taken + 1
  return on_lock[kind](open_lock(ARGV[2 + index], KEYS[keys_taken]), ...)
end

for index = first_general, op_count do
  local op = ARGV[2 + op_count + index]
  if index == first_general or not try_shortcut(index, unpack_value(op)) then
    -- Packed at once, since a later operation may change a lease in it.
    append(answers, pack_value(run(index, unpack_value(op))))
  end
end
save()

if anyone_waits then
  for _, lock in ipairs(opened) do
    wake_head(lock)
  end
end
if #abroad[ENDED] + #abroad[WAKES] + #abroad[CHANGED] > 0 then
  redis.pcall('PUBLISH', channel, pack_value({ node, abroad }))
end
append(answers, pack_value(news))
return table.concat(answers)
