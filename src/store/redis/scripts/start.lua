-- Runs the batch for as long as there are shortcuts.

-- The time, and then an answer for each operation so far, all packed.
local answers = { pack_value(now_us) }
-- The locks that general operations have opened. Their records are out of date.
local by_name = {}
-- What a shortcut is told about its operation. One table serves them all.
-- `keys` counts the operation's keys.
local target = { name = '', key = '', keys = 1, waiting = 0, next_is_same_lock = false }

local function try_shortcut(index, kind, ...)
  local name, answer, rest_of_answer = ARGV[2 + index], nil, nil
  if shortcuts[kind] and first_sent == 0 and not by_name[name] then
    target.name, target.key = name, KEYS[keys_taken + 1]
    target.keys = kind == 'Acquire' and with_redisson and 2 or 1
    target.waiting = queue_length(name)
    target.next_is_same_lock = index < op_count and ARGV[3 + index] == name
    answer, rest_of_answer = shortcuts[kind](target, ...)
  end
  if answer then
    local n = #answers
    answers[n + 1], answers[n + 2] = answer, rest_of_answer
    keys_taken = keys_taken + target.keys
  end
  return answer
end

local first_general = 1
while first_general <= op_count and try_shortcut(first_general, unpack_value(ARGV[2 + op_count + first_general])) do
  first_general = first_general + 1
end
-- Each call makes the later files' functions anew, which costs more than several shortcuts.
if first_general > op_count then
  write_all()
  return table.concat(answers)
end
