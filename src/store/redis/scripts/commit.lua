-- Checks each commit's guard, and makes the writes of those that hold.
--
-- A record's newest entry is its head: RECORDS[name] = version, stamp, entry. Each earlier one is
-- as it was when it was the head, under the name, a zero byte and its place in the log.

local RECORDS, TURNS, FLAGGED, FIRST_MIRROR = KEYS[7], KEYS[8], KEYS[9], 12
local VERSION_BYTES = 28
local NO_VERSION, NOT_RENEWED = ('\0'):rep(VERSION_BYTES), ('\0'):rep(8)
local KEEP, APPEND, REMOVE = 1, 2, 4
local CLEAR_FLAG, SET_FLAG = 1, 2

-- KEYS has the mirrors that should be absent from FIRST_MIRROR on, then the counters, then the other mirrors.
-- ARGV has the commits' names from 4 on, then their rows, then the receipts that should be absent.
local call_id, call_until, is_repeat, known_pause, count, draws, first_counter, last_counter = unpack_row(ARGV[3])
local heads = count > 0 and call('HMGET', RECORDS, unpack(ARGV, 4, 3 + count)) or {}
local first_receipt, receipts = 4 + 2 * count, {}
for from = first_receipt, #ARGV, 2000 do
  for _, receipt in ipairs(call('HMGET', RECEIPTS, unpack(ARGV, from, math.min(from + 1999, #ARGV)))) do
    receipts[#receipts + 1] = receipt
  end
end

local all_absent = last_counter < FIRST_MIRROR or call('EXISTS', unpack(KEYS, FIRST_MIRROR, last_counter)) == 0
local last_drawn = tonumber(meta[2]) or 0
-- The clock is a floor, so that numbers rise even if the data is lost.
local stamp, counters = math.max(now_us, last_drawn + 1), {}
for index = first_counter, all_absent and 0 or last_counter do
  local number = read_counter(KEYS[index])
  counters[index], stamp = number or number == nil and 'data', math.max(stamp, (number or 0) + 1)
end
local stamp_bytes = struct.pack('>I8', stamp)

-- If this call has run before: its stamp, and the commits that failed.
local earlier = is_repeat and call('HGET', RECEIPTS, call_id)
earlier = earlier and unpack_row(earlier)

local turns, old_turns = {}, call('HGETALL', TURNS)
for index = 1, #old_turns, 2 do
  local rank, turn_until = unpack_row(old_turns[index + 1])
  if turn_until > now then
    turns[old_turns[index]] = rank
  else
    call('HDEL', TURNS, old_turns[index])
  end
end

-- Writes are put off, so that one command serves many commits, and a script that fails makes none.
local new_entries, old_entries, new_dues, old_names, new_tails, old_tails = {}, {}, {}, {}, {}, {}
local new_events, new_receipts, receipt_ends, hints, new_flags, old_flags = {}, {}, {}, {}, {}, {}
local old_mirrors, new_mirrors, expiries, new_counters, new_trails = {}, {}, {}, {}, {}
local headless, conflicts, failed, has_failed, is_lasting = {}, {}, {}, {}, false

local function add_pair(list, first, second)
  local length = #list
  list[length + 1], list[length + 2] = first, second
end

local function length_of(version)
  return (struct.unpack('>I4', version, 9))
end

-- The entries after the version `known`, or all of them.
local function entries_since(name, head, known)
  local entries, length, known_length = {}, head and length_of(head) or 0, length_of(known)
  local at_known = known_length == length and head
    or known_length > 0 and known_length < length and call('HGET', RECORDS, name .. '\0' .. known_length)
  local from = at_known and at_known:sub(1, 8) == known:sub(1, 8) and known_length or 0
  for place = from + 1, length do
    local entry = place == length and head or call('HGET', RECORDS, name .. '\0' .. place)
    entries[place - from] = (entry or ''):sub(VERSION_BYTES + 1)
  end
  return entries
end

local function keep_receipt(keep_until, id, receipt)
  add_pair(new_receipts, id, receipt)
  local ids = receipt_ends[keep_until] or {}
  receipt_ends[keep_until], ids[#ids + 1] = ids, id
end

local function write_mirror(key, look, expiry)
  if look ~= 'absent' and (expiry == '0' or look ~= 'ours') then
    old_mirrors[#old_mirrors + 1] = key
  end
  if expiry ~= '0' then
    new_mirrors[key] = look ~= 'ours'
    add_pair(expiries, key, expiry)
  end
end

local function reindex(name, head, member)
  local old = head and index_member(name, head)
  if not head then
    headless[#headless + 1] = name
  end
  if old and old ~= member then
    old_tails[#old_tails + 1] = old
  end
  if member and old ~= member then
    add_pair(new_tails, '0', member)
  end
end

-- `trails` has a byte for each event. `rest` has the events, and then the time, id and bytes of each receipt.
local function write(name, head, known, action, version, entry, due, is_stamped, announces, flag, trails, rest)
  local prefix = (is_stamped or not head) and stamp_bytes or head:sub(VERSION_BYTES + 1, VERSION_BYTES + 8)
  local new_head = ''
  if head and action == APPEND then
    add_pair(new_entries, name .. '\0' .. length_of(known), head)
  elseif head and action ~= KEEP then
    for place = 1, length_of(known) - 1 do
      old_entries[#old_entries + 1] = name .. '\0' .. place
    end
  end
  if action == REMOVE then
    old_entries[#old_entries + 1], old_names[#old_names + 1] = name, name
  else
    new_head = action == KEEP and version .. head:sub(VERSION_BYTES + 1) or version .. prefix .. entry
    add_pair(new_entries, name, new_head)
    add_pair(new_dues, due, name)
  end
  if action ~= KEEP then
    reindex(name, head, action ~= REMOVE and index_member(name, new_head))
  end
  if flag == SET_FLAG then
    add_pair(new_flags, '0', name)
  elseif flag == CLEAR_FLAG then
    old_flags[#old_flags + 1] = name
  end
  if rest then
    for index = 1, #trails do
      local event, trail = prefix .. rest[index], trails:byte(index)
      if trail > 0 then
        new_trails[trail] = new_trails[trail] or {}
        table.insert(new_trails[trail], struct.pack('>I8', next_event + #new_events) .. event)
      end
      new_events[#new_events + 1] = event
    end
    for index = #trails + 1, #rest, 3 do
      keep_receipt(rest[index], rest[index + 1], prefix .. rest[index + 2])
    end
  end
  is_lasting = is_lasting or action ~= KEEP or rest ~= nil
  if announces then
    hints[#hints + 1] = pack_row({ node, name, known, new_head })
  end
end

-- `rank` and all after it are nil for a commit without a write.
local function commit(index, known, mirror, counter, expected, not_before, too_late, absent_from, absent_to,
    follows_from, follows_to, rank, turn_ms, expiry, ...)
  local name, head, key = ARGV[3 + index], heads[index], KEYS[mirror]
  local look, holders = 'absent', nil
  if key and not (all_absent and mirror < first_counter) then
    look, holders = look_at(key, head and head:sub(13, 20) ~= NOT_RENEWED)
  end
  if look == 'absent' and counters[counter] == 'data' then
    look = 'data'
  end
  local found
  for place = absent_from, absent_to do
    if receipts[place] then
      found = found or {}
      found[#found + 1] = { ARGV[first_receipt + place - 1], receipts[place] }
    end
  end
  local is_cut_off = false
  for place = follows_from, follows_to do
    is_cut_off = is_cut_off or has_failed[place]
  end
  local version = head and head:sub(1, VERSION_BYTES) or NO_VERSION
  local must_wait = rank and turns[name] and rank <= turns[name]
  local is_in_time = now >= not_before and now < too_late
  if earlier or must_wait or found or is_cut_off or version ~= known or look ~= expected
    or not is_in_time or paused_until > known_pause then
    failed[#failed + 1], has_failed[index] = index, true
    conflicts[#conflicts + 1] = { index, version, entries_since(name, head, known), look, holders or {}, found or {} }
    if rank and turn_ms > 0 and is_in_time and not must_wait then
      call('HSET', TURNS, name, pack_row(rank, now + turn_ms))
    end
  elseif rank then
    if turns[name] then
      call('HDEL', TURNS, name)
    end
    if key and expiry ~= '' then
      write_mirror(key, look, expiry)
    end
    if counter > 0 and (counters[counter] or creates_counter) and counters[counter] ~= 'data' then
      new_counters[#new_counters + 1] = KEYS[counter]
    end
    write(name, head, known, ...)
  end
end

if earlier then
  for _, index in ipairs(earlier[2]) do
    commit(index, unpack_row(ARGV[3 + count + index]))
  end
  return reply({ earlier[1], conflicts })
end
for index = 1, count do
  commit(index, unpack_row(ARGV[3 + count + index]))
end

if old_mirrors[1] then
  call('DEL', unpack(old_mirrors))
end
local soon = digits(now + 100)
for index = 1, #expiries, 2 do
  local key, expiry = expiries[index], expiries[index + 1]
  if new_mirrors[key] then
    call('HSET', key, 'mode', 'write', 'leasehold:scope', scope)
  end
  -- Redis deletes a key at once if this is not in its future, and its clock has moved on.
  call('PEXPIREAT', key, expiry < soon and soon or expiry)
end
for _, key in ipairs(new_counters) do
  call('SET', key, digits(stamp + draws - 1), 'KEEPTTL')
end
call_with('HDEL', RECORDS, old_entries)
call_with('HSET', RECORDS, new_entries)
-- A name that was due without a record: Redis has evicted the records and kept their indexes.
if call_with('ZADD', DUE, new_dues) ~= #headless then
  for _, name in ipairs(headless) do
    call_with('ZREM', TAILS, call('ZRANGEBYLEX', TAILS, '(' .. name, '(' .. name .. '\1'))
  end
end
call_with('ZADD', TAILS, new_tails)
call_with('ZREM', DUE, old_names)
call_with('ZREM', TAILS, old_tails)
call_with('ZADD', FLAGGED, new_flags)
call_with('ZREM', FLAGGED, old_flags)

if is_lasting then
  if new_events[1] then
    call_with('RPUSH', HISTORY, new_events)
    call('LTRIM', HISTORY, history_size, '-1')
  end
  for trail, events in pairs(new_trails) do
    call_with('RPUSH', KEYS[BEFORE_TRAILS + trail], events)
    call('LTRIM', KEYS[BEFORE_TRAILS + trail], trail_size, '-1')
  end
  keep_receipt(call_until, call_id, pack_row({ stamp, failed }))
  call_with('HSET', RECEIPTS, new_receipts)
  for keep_until, ids in pairs(receipt_ends) do
    call('ZADD', RECEIPT_ENDS, keep_until, pack_row(ids))
  end
  if epoch == 0 and draws > 0 then
    begin_epoch(0)
  end
  last_drawn = draws > 0 and stamp + draws - 1 or last_drawn
  next_event, writes = next_event + #new_events, writes + 1
  call('HSET', META, 'token', digits(last_drawn), 'events', digits(next_event), 'writes', digits(writes))
end

for index = 1, with_redisson and #old_mirrors or 0 do
  if new_mirrors[old_mirrors[index]] == nil then
    wake_redisson(old_mirrors[index])
  end
end
for _, hint in ipairs(hints) do
  redis.pcall('PUBLISH', channel, hint)
end
return reply({ stamp, conflicts })
