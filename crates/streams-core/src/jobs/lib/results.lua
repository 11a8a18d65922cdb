-- The last step of packed jobs, which only a node's script takes. See steps.lua.

-- A longer result makes the job a hash, from which a listing need not read it.
local LONGEST_PACKED_RESULT = 1024
local MOST_BUNDLED = 250

local function add_to_bundle(session, first_message_id, results)
  local bundle = bundles[session] or { count = 0 }
  bundles[session] = bundle
  add_pair(bundle, first_message_id, table.concat(results, RESULT_SEPARATOR))
  bundle.count = bundle.count + #results
  if bundle.count >= MOST_BUNDLED then send_bundle(session) end
end

-- As `announce_end`, for a pack that has succeeded. A session's own job is alone in its pack.
local function announce_results(pack)
  if not is_streamed(pack) then return end
  if pack.seq > 1 or options_of(pack).channel or old_version_runs then
    for _, id in ipairs(pack.ids) do
      local job = unpack_job(id)
      announce_end(job, job.outcome)
    end
  else
    local first = unpack_job(pack.ids[1])
    add_to_bundle(pack.session, message_id(first), pack.results)
    release_from_session(first)
  end
end

local function finish_pack(pack, results, first_report)
  local id = pack.ids[1]
  if pack.seq then call_now('PEXPIRE', key('progress', id), cfg.result_ttl) end
  for _, once_key in ipairs(pack.once or NOTHING) do
    call_now('PEXPIRE', once_key, cfg.result_ttl)
  end
  pack.once = nil
  defer_call('ZREM', deadlines, id)
  add_followers(pack, 1 - #pack.ids)
  pack.results = results
  pack.report = first_report
  pack.seq = (pack.seq or 0) + 1
  pack.kept_for = cfg.result_ttl
  unsaved[pack] = true
  defer_call('ZADD', key('ended', 'done'), now, id)
  defer_all('HDEL', requests_key(id), pack.ids)
  count_outcomes(pack.capability, 'done', pack.started_at, #results)
  announce_results(pack)
end

-- As `succeed`, for results that the node's `socket` has sent of first attempts: `results[from]` is
-- that of the job `id`, and the others are of the next in its lot. Takes the short ones of one pack
-- which that socket was given. Returns how many that is.
local function succeed_packed(node, socket, id, results, from, first_report)
  if packed[id] == nil then read_packs(ids_from(id, #results - from + 1)) end
  local pack = pack_of(id)
  if not pack or pack.sent_to ~= socket or pack.results then return 0 end
  local taken = {}
  for i = 1, #pack.ids - offset_of(id) do
    local result = results[from + i - 1]
    if not result or #result > LONGEST_PACKED_RESULT then break end
    taken[i] = result
  end
  if #taken == 0 then return 0 end

  pack = cut(id, #taken)
  finish_pack(pack, taken, first_report)
  note_success(node, pack.capability, pack.started_at)
  defer_all('SREM', node.running_key, pack.ids)
  free_slots(node, #taken)
  if not node.asking then notify(node, pack.ids) end
  return #taken
end
