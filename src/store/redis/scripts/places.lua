-- The waiters of all locks. No name has a zero byte, so one ends it in a member or a field.
-- QUEUE orders "name\0ticket op" by its text; PLACES and PLACE_DEADLINES are keyed by "name\0op".

-- Saves the uncontended path every other look at the queue.
local anyone_waits = call('EXISTS', QUEUE) == 1

local function place_id(name, op)
  return name .. '\0' .. op
end

local function queue_member(name, op, ticket)
  return name .. '\0' .. string.format('%016d', ticket) .. op
end

local function write_place(name, p)
  local id = place_id(name, p.op)
  call('HSET', PLACES, id,
    pack_value({ p.ticket, p.requests, p.fingerprint, p.key, p.owner, p.shared, p.max_holders, p.note }))
  call('ZADD', PLACE_DEADLINES, digits(now + PLACE_MS), id)
  call('ZADD', QUEUE, '0', queue_member(name, p.op, p.ticket))
  anyone_waits = true
end

local function remove_place(name, place)
  local id = place_id(name, place.op)
  call('HDEL', PLACES, id)
  call('ZREM', PLACE_DEADLINES, id)
  call('ZREM', QUEUE, queue_member(name, place.op, place.ticket))
end

local function queue_length(name)
  return anyone_waits and call('ZLEXCOUNT', QUEUE, '[' .. name .. '\0', '(' .. name .. '\1') or 0
end

local function first_members(name, count)
  return call('ZRANGEBYLEX', QUEUE, '[' .. name .. '\0', '(' .. name .. '\1', 'LIMIT', '0', digits(count))
end
