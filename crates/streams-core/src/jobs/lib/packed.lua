-- Most jobs wait, start once, perhaps report progress, and succeed. As long as a job does no more
-- than that, it is packed: job:ID is a string in place of a hash, so that one command reads or
-- writes many jobs. Whatever else happens to it makes it a hash first, for good: see records.lua.
--
-- Jobs that are submitted together have ids that count up, and form a lot: see lot.rs. While those
-- in a row fare alike, they share one string, a pack, under the id of the first. The others, its
-- followers, have no key. A step that takes only some of a pack splits it: see split.lua.
--
-- Each step in steps.lua and results.lua sets some fields of a pack:
--
--   submit    ids, order, bytes, once, timeout, capability, session, options, last_attempt
--   start     node, started_at
--   send      sent_to
--   progress  report (its number), seq
--   succeed   report, seq, results
--
-- `ids`, `results` and `once`, if the jobs have an `id`, are lists. `order` and `report` are those
-- of the first job, and count up. `bytes` is the longest request.
--
-- Until a job is done, the hash request:LOT has the JSON that was submitted, under the job's id.

local JOBS_IN_LOT = 64
local RESULT_MEMBER = ',"result":'
-- Comes between the results of a pack. No JSON has it.
local RESULT_SEPARATOR = '\30'
local job_prefix = key('job', '')
-- Exists while any job may be packed. Holds how far expand.lua has come.
local expanded_to = base .. 'expanded_to'
local expands_every_job = false

-- By id, the pack of each job that this script has met, or `false` if it knows of none.
local packed = {}
-- The packs that have yet to be written, as keys.
local unsaved = {}

local function lot_of(id)
  return string.sub(id, 1, -3)
end

-- Counts from 0, which is also the place of an id that a caller chose.
local function place_in_lot(id)
  return tonumber(string.match(string.sub(id, -4), '^00([0-3]%x)$') or '0', 16)
end

local function id_ahead(id, places)
  if places == 0 then return id end
  return string.format('%s%02x', lot_of(id), place_in_lot(id) + places)
end

-- The ends of ids by their place, as far as they have been needed. Formatting is slow.
local endings = {}

local function ids_from(first_id, count)
  local ids = { first_id }
  if count == 1 then return ids end
  local lot, first_place = lot_of(first_id), place_in_lot(first_id)
  for place = first_place + 1, first_place + count - 1 do
    endings[place] = endings[place] or string.format('%02x', place)
    ids[place - first_place + 1] = lot .. endings[place]
  end
  return ids
end

-- Most ids that callers chose are of no lot, and share one hash.
local function requests_key(id)
  local is_of_lot = string.sub(id, -4, -3) == '00'
  return key('request', is_of_lot and lot_of(id) or '')
end

local function split_results(joined)
  local results = {}
  local count = 0
  local from = 1
  repeat
    local separator = string.find(joined, RESULT_SEPARATOR, from, true)
    count = count + 1
    results[count] = string.sub(joined, from, (separator or 0) - 1)
    from = separator and separator + 1
  until not from
  return results
end

local function remember(pack)
  local ids = pack.ids
  for i = 1, #ids do
    packed[ids[i]] = pack
  end
end

local function encode(pack)
  return cmsgpack.pack(#pack.ids, pack.order, pack.bytes, pack.once, pack.timeout,
    pack.capability, pack.session, pack.options, pack.last_attempt,
    pack.node, pack.started_at, pack.sent_to, pack.report, pack.seq,
    pack.results and table.concat(pack.results, RESULT_SEPARATOR))
end

local function decode(id, stored)
  local count, order, bytes, once, timeout, capability, session, options, last_attempt,
    node, started_at, sent_to, report, seq, results = cmsgpack.unpack(stored)
  return {
    ids = ids_from(id, count),
    order = order,
    bytes = bytes,
    once = once,
    timeout = timeout,
    capability = capability,
    session = session,
    options = options,
    last_attempt = last_attempt,
    node = node,
    started_at = started_at,
    sent_to = sent_to,
    report = report,
    seq = seq,
    results = results and split_results(results),
  }
end

-- Reads the packs that begin with any of these jobs.
local function read_packs(ids)
  local unknown, keys = {}, {}
  for _, id in ipairs(ids) do
    if packed[id] == nil then
      packed[id] = false
      append(unknown, id)
      append(keys, job_prefix .. id)
    end
  end
  for first, last in chunks(keys) do
    local strings = call_now('MGET', unpack(keys, first, last))
    for i = first, last do
      local stored = strings[i - first + 1]
      if stored then remember(decode(unknown[i], stored)) end
    end
  end
end

-- The pack that the job is in, if any.
local function pack_of(id)
  if packed[id] == nil then read_packs({ id }) end
  if packed[id] then return packed[id] end
  local place = place_in_lot(id)
  local may_follow = place > 0 and call_now('EXISTS', job_prefix .. id) == 0
  if may_follow then read_packs(ids_from(lot_of(id) .. '00', place)) end
  return packed[id]
end

-- How many jobs come before this one in its pack.
local function offset_of(id)
  local first_id = packed[id].ids[1]
  return id == first_id and 0 or place_in_lot(id) - place_in_lot(first_id)
end

-- Names a report, by its socket and its number there.
local function mark_of(socket, number)
  return string.format('%s %d', socket, number)
end

-- The fields are those of `load_brief`.
local function unpack_job(id)
  local pack, offset = packed[id], offset_of(id)
  return {
    id = id,
    state = pack.results and 'done' or pack.node and 'running' or 'queued',
    session = pack.session,
    capability = pack.capability,
    options = pack.options,
    once = pack.once and pack.once[offset + 1],
    order = pack.order + offset,
    timeout = pack.timeout,
    bytes = pack.bytes,
    attempt = pack.node and 1 or 0,
    last_attempt = pack.last_attempt,
    node = pack.node,
    started_at = pack.started_at,
    sent_to = pack.sent_to or pack.node and '',
    mark = pack.report and mark_of(pack.sent_to, pack.report + offset),
    outcome = pack.results and RESULT_MEMBER .. pack.results[offset + 1],
    seq = pack.seq or 0,
  }
end

-- For how many more milliseconds a pack that is done is kept.
local function time_kept(pack)
  -- In a key's last millisecond PTTL is 0, which is no time to give another key.
  pack.kept_for = pack.kept_for or math.max(1, call_now('PTTL', job_prefix .. pack.ids[1]))
  return pack.kept_for
end

local function write_packs()
  -- What is left of a pack when some of it is expanded is no reason to begin again.
  local strings = (next(unsaved) and not expands_every_job) and { expanded_to, '' } or {}
  for pack in pairs(unsaved) do
    if pack.results then
      call_now('SET', job_prefix .. pack.ids[1], encode(pack), 'PX', time_kept(pack))
    else
      add_pair(strings, job_prefix .. pack.ids[1], encode(pack))
    end
  end
  for first, last in chunks(strings) do
    call_now('MSET', unpack(strings, first, last))
  end
end
