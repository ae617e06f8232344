-- Writes to the partition's own keys. They are put off, so that one command serves many locks.

local new_records, new_dues, added_names, removed_names, new_events = {}, {}, {}, {}, {}

-- Runs a command on a long list of arguments, a few at a time, as Lua's stack is small.
local function call_with(command, key, arguments)
  for from = 1, #arguments, 2000 do
    call(command, key, unpack(arguments, from, min(from + 1999, #arguments)))
  end
end

-- A lock is put or dropped at most once between two writes.
local function put_record(name, record, due, is_new)
  local n = #new_records
  new_records[n + 1], new_records[n + 2] = name, record
  new_dues[n + 1], new_dues[n + 2] = digits(due), name
  if is_new then
    n = #added_names
    added_names[n + 1], added_names[n + 2] = '0', name
  end
end

local function record_event(name, kind, lease, at, by, reason, op)
  append(new_events,
    pack_value({ name, kind, lease[OWNER], lease[TOKEN], at, lease[NOTE], by or '', reason or '', op or '' }))
end

local function write()
  call_with('HSET', LOCKS, new_records)
  call_with('ZADD', DUE, new_dues)
  call_with('ZADD', NAMES, added_names)
  call_with('HDEL', LOCKS, removed_names)
  call_with('ZREM', DUE, removed_names)
  call_with('ZREM', NAMES, removed_names)
  if #new_events > 0 then
    call_with('RPUSH', EVENTS, new_events)
    call('LTRIM', EVENTS, digits(-history_size), '-1')
    next_event, meta_changed = next_event + #new_events, true
  end
  if meta_changed then
    call('HSET', META, 'format', FORMAT, 'token', digits(last_token), 'events', digits(next_event))
  end
  new_records, new_dues, added_names, removed_names, new_events = {}, {}, {}, {}, {}
  meta_changed = false
end
