-- Opening a lock, ending its leases, and writing back all that a batch has changed.

local opened = {}
local new_tombstones = {}

local function cause_of_expiry(lease)
  if lease[FIXED_MS] > 0 or lease[EXPIRES_AT] >= max_hold_at(lease) then
    return 'expired'
  end
  return lease[EXPIRES_AT] < ends_at(lease) and 'not_renewed' or 'abandoned'
end

local function end_lease(lock, index, cause, by, reason, op)
  local lease = table.remove(lock.leases, index)
  local at = min(now, lease[EXPIRES_AT])
  record_event(lock.name, { ended = cause }, lease, at, by, reason, op)
  local watched_elsewhere = lease[FOLLOWED] or lease[NODE] ~= node
  -- A node needs no tombstone for what it released itself.
  if cause ~= 'released' or watched_elsewhere then
    append(new_tombstones, digits(now + W + TOMBSTONE_SLACK_MS))
    append(new_tombstones, digits(lease[TOKEN]) .. cause)
  end
  tell(ENDED, { { lock.name, lease[TOKEN] }, cause, max(at - lease[ACQUIRED_AT], 0) }, watched_elsewhere)
  lock.changed = true
  return lease
end

local function clear_reservation(lock)
  lock.reserved_until, lock.reserved_by, lock.changed = 0, '', true
end

-- Ends whatever has run out or lost its key, so that no operation sees it.
local function settle(lock)
  if lock.reserved_until > 0 and lock.reserved_until <= now then
    clear_reservation(lock)
  end
  local index = 1
  while lock.leases[index] do
    if now > lock.leases[index][EXPIRES_AT] then
      end_lease(lock, index, cause_of_expiry(lock.leases[index]))
    elseif lock.kind ~= 'ours' then
      end_lease(lock, index, 'vanished')
    else
      index = index + 1
    end
  end
end

local function open_lock(name, key)
  if by_name[name] then
    return by_name[name]
  end
  local record = records[name]
  local kind, foreign = read_key(key, record)
  local stored = record and unpack_value(record) or { {}, 0, '' }
  local lock = {
    name = name, key = key, kind = kind, foreign = foreign, changed = false,
    leases = stored[1], reserved_until = stored[2], reserved_by = stored[3],
  }
  settle(lock)
  by_name[name] = lock
  append(opened, lock)
  return lock
end

local function find_lease(lock, field, value)
  for index, lease in ipairs(lock.leases) do
    if lease[field] == value then
      return lease, index
    end
  end
end

local function find_holder(lock, key, owner)
  for index, lease in ipairs(lock.leases) do
    if lease[API_KEY] == key and lease[OWNER] == owner then
      return lease, index
    end
  end
end

-- Whether a new holder fits beside the present ones.
local function admits(lock, shared, limit)
  local count = #lock.leases
  if lock.foreign or lock.reserved_until > 0 or (limit > 0 and count >= limit) then
    return false
  end
  for _, lease in ipairs(lock.leases) do
    if not (shared and lease[SHARED]) or (lease[MAX_HOLDERS] > 0 and count >= lease[MAX_HOLDERS]) then
      return false
    end
  end
  return true
end

local function stored_form(lock)
  return { lock.leases, lock.reserved_until, lock.reserved_by }
end

-- Makes the lock's own key last as long as anything holds it. Returns when it is next due, if ever.
local function save_key(lock)
  local expires_at, due = lock.reserved_until, lock.reserved_until > 0 and lock.reserved_until or math.huge
  for _, lease in ipairs(lock.leases) do
    expires_at = max(expires_at, lease[EXPIRES_AT])
    due = min(due, due_at(lease))
  end
  if lock.kind == 'ours' or (lock.kind == 'absent' and expires_at > 0) then
    set_key(lock.key, expires_at, lock.kind == 'absent')
    lock.kind = expires_at > 0 and 'ours' or 'absent'
  end
  return expires_at > 0 and due
end

local function save_lock(lock)
  local due = save_key(lock)
  if due then
    put_record(lock.name, pack_value(stored_form(lock)), due)
  elseif records[lock.name] then
    drop_record(lock.name)
  end
  lock.changed = false
end

-- Also writes what general operations have changed in the opened locks.
local function save()
  for _, lock in ipairs(opened) do
    if lock.changed then
      save_lock(lock)
    end
  end
  write_all()
  call_with('ZADD', TOMBSTONES, new_tombstones)
  new_tombstones = {}
end
