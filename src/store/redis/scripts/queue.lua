-- Reading a lock's queue, leaving it, and waking its head.

local TICKET_DIGITS = 16
-- The most requests that a place or a memo tells apart.
local MAX_REQUESTS = 16

local function read_place(name, op)
  local packed = anyone_waits and call('HGET', PLACES, place_id(name, op))
  if not packed then
    return nil
  end
  local f = unpack_value(packed)
  return {
    op = op, ticket = f[1], requests = f[2], fingerprint = f[3], key = f[4], owner = f[5],
    shared = f[6], max_holders = f[7], note = f[8],
  }
end

local function first_places(name, count)
  local places = {}
  if anyone_waits and count > 0 then
    for _, member in ipairs(first_members(name, count)) do
      local place = read_place(name, member:sub(#name + 2 + TICKET_DIGITS))
      if place then
        append(places, place)
      else
        -- Evicted; left here, it would hide the waiters behind it.
        call('ZREM', QUEUE, member)
      end
    end
  end
  return places
end

local function others(requests, request)
  local rest = {}
  for _, other in ipairs(requests) do
    if other ~= request then
      append(rest, other)
    end
  end
  return rest
end

-- Past the limit an empty id stands for the rest. Nobody withdraws it, so nothing is undone.
local function join(requests, request)
  if #requests <= MAX_REQUESTS and #others(requests, request) == #requests then
    append(requests, #requests < MAX_REQUESTS and request or '')
  end
end

-- Takes one request off a place, and the place with the last.
local function leave(name, place, request)
  place.requests = others(place.requests, request)
  if #place.requests > 0 then
    write_place(name, place)
  else
    remove_place(name, place)
  end
end

local function wake(name, place)
  local is_local = #place.requests == 1 and place.requests[1]:sub(1, #node) == node
  tell(WAKES, { name, place.op }, not is_local)
end

-- Only the head is woken, so there is no stampede. Its grant then wakes the next.
local function wake_head(lock)
  local head = admits(lock, true, 0) and first_places(lock.name, 1)[1]
  if head and admits(lock, head.shared, head.max_holders) then
    wake(lock.name, head)
  end
end

local function view(lock, waiters)
  local shown = {}
  for i, place in ipairs(first_places(lock.name, waiters)) do
    shown[i] = { place.owner, place.shared, floor(place.ticket / 1000), place.note }
  end
  return { stored_form(lock), lock.foreign or {}, queue_length(lock.name), shown }
end
