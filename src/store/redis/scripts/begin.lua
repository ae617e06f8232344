-- The files in this folder are joined, in the order that script.rs gives, into one script that
-- runs a batch of operations. store/embedded is the same machine in Rust, and op.rs describes the
-- operations. Lua allows 200 locals at the top level of all these files together.
-- This part reads the arguments and the clock.

local call, pack_value, unpack_value = redis.call, cmsgpack.pack, cmsgpack.unpack
local max, min, floor = math.max, math.min, math.floor

local FORMAT = '1'
local PLACE_MS, MEMO_MS, TOMBSTONE_SLACK_MS = 2000, 60000, 5000

local META, LOCKS, NAMES, DUE, EVENTS, QUEUE, PLACES, PLACE_DEADLINES, MEMOS, MEMO_DEADLINES,
  TOMBSTONES = unpack(KEYS, 1, 11)
-- The keys after these belong to the operations, in order.
local keys_taken = 11

local node, W, max_count, max_holders, max_waiters, max_memos, history_size, scope, channel,
  with_redisson, create_counter = unpack_value(ARGV[1])
-- `first_sent` is 0 unless this is a repeat whose first outcome is unknown.
local not_after, first_sent, out_of_memory = unpack_value(ARGV[2])
-- Then come the names of the operations' locks, and then the operations. Each is a row of values,
-- not an array, since tables take most of a script's time.
local op_count = (#ARGV - 2) / 2

local time = call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now = floor(now_us / 1000)

-- The caller has stopped waiting, and may have acted on the batch not being applied.
if now > not_after then
  return now_us
end

local meta = call('HMGET', META, 'format', 'token', 'events')
if meta[1] and meta[1] ~= FORMAT then
  return redis.error_reply('FORMAT the data has format ' .. meta[1] .. ' and this leasehold reads '
    .. FORMAT .. '; upgrade leasehold')
end
-- Numbering from the clock makes lost data look like a gap to anyone who follows the events.
local last_token, next_event = tonumber(meta[2]) or 0, tonumber(meta[3]) or now_us
local meta_changed = not meta[1]

-- The clock is a floor, so that tokens rise even if the data is lost.
local function next_token(above)
  last_token = max(now_us, last_token + 1, above + 1)
  meta_changed = true
  return last_token
end

-- Lua's own formatting keeps only 14 digits, and Redis's is slow. A batch's deadlines repeat.
local formatted = {}

local function digits(number)
  if not formatted[number] then
    formatted[number] = string.format('%d', number)
  end
  return formatted[number]
end

local function append(list, value)
  list[#list + 1] = value
end

-- Runs a command on a long list of arguments, a few at a time, as Lua's stack is small.
local function call_with(command, key, arguments)
  for from = 1, #arguments, 2000 do
    call(command, key, unpack(arguments, from, min(from + 1999, #arguments)))
  end
end
