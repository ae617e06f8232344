-- The locks' records and events. Writes are put off, so that one command serves many locks.

-- By name, with the changes so far. False if there is none.
local records = {}
for index, record in ipairs(op_count > 0 and call('HMGET', LOCKS, unpack(ARGV, 3, 2 + op_count)) or {}) do
  records[ARGV[2 + index]] = record
end

local new_records, new_dues, added_names, dropped_names, new_events = {}, {}, {}, {}, {}

local function put_record(name, record, due)
  local n = #new_records
  new_records[n + 1], new_records[n + 2] = name, record
  new_dues[n + 1], new_dues[n + 2] = digits(due), name
  if not records[name] then
    n = #added_names
    added_names[n + 1], added_names[n + 2] = '0', name
  end
  records[name] = record
end

local function drop_record(name)
  append(dropped_names, name)
  records[name] = false
end

local function record_event(name, kind, lease, at, by, reason, op)
  append(new_events,
    pack_value({ name, kind, lease[OWNER], lease[TOKEN], at, lease[NOTE], by or '', reason or '', op or '' }))
end

local function write_all()
  write_keys()
  local removed = {}
  for _, name in ipairs(dropped_names) do
    if not records[name] then
      append(removed, name)
    end
  end
  call_with('HSET', LOCKS, new_records)
  call_with('ZADD', DUE, new_dues)
  call_with('ZADD', NAMES, added_names)
  call_with('HDEL', LOCKS, removed)
  call_with('ZREM', DUE, removed)
  call_with('ZREM', NAMES, removed)
  write_memos()
  if #new_events > 0 then
    call_with('RPUSH', EVENTS, new_events)
    call('LTRIM', EVENTS, digits(-history_size), '-1')
    next_event, meta_changed = next_event + #new_events, true
  end
  if meta_changed then
    call('HSET', META, 'format', FORMAT, 'token', digits(last_token), 'events', digits(next_event))
  end
  new_records, new_dues, added_names, dropped_names, new_events = {}, {}, {}, {}, {}
  meta_changed = false
end
