-- The outcomes that are kept for repeats.

-- Packed, or false to delete. Redis does not roll back, so a memo that was written at once would
-- outlive a failed script, and tell a repeat of a change that was never saved.
local new_memos, memos_added = {}, 0

local function packed_memo(op)
  if new_memos[op] == nil then
    return call('HGET', MEMOS, op)
  end
  return new_memos[op]
end

local function put_memo(op, packed)
  memos_added = memos_added + (packed and 1 or 0) - (packed_memo(op) and 1 or 0)
  new_memos[op] = packed
end

local function memo_count()
  return call('HLEN', MEMOS) + memos_added
end

local function remember(op, fingerprint, outcome)
  put_memo(op, pack_value({ fingerprint, outcome }))
end

local function write_memos()
  if not next(new_memos) then
    return
  end
  local memos, deadlines, removed = {}, {}, {}
  for op, packed in pairs(new_memos) do
    if packed then
      local n = #memos
      memos[n + 1], memos[n + 2] = op, packed
      deadlines[n + 1], deadlines[n + 2] = digits(now + MEMO_MS), op
    else
      append(removed, op)
    end
  end
  call_with('HSET', MEMOS, memos)
  call_with('ZADD', MEMO_DEADLINES, deadlines)
  call_with('HDEL', MEMOS, removed)
  call_with('ZREM', MEMO_DEADLINES, removed)
  new_memos, memos_added = {}, 0
end
