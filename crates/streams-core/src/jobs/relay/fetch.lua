-- The next events to relay, each destination's in order.
--
-- The events of a destination that has refused one are parked in a stream of its own, so that they
-- hold up nobody else. They come back from there when the destination is due for another try.
local PAGE = 250
local PAGE_BYTES = 4 * 1024 * 1024
-- Of the shared stream, where a page of bundles would otherwise fill a session that keeps up.
local SHARED_PAGE_BYTES = 128 * 1024
local SHARED_PAGE_RESULTS = 1000
local MOST_PARKED_TRIED = 16
local PROGRESS = '{"type":"job_progress"'

local dropped = 0

local function destination_of(fields)
  local session = fields.session or fields.results_for
  if session then return 'session:' .. session end
  if fields.channel then return 'channel:' .. fields.channel end
  return 'dlq:' .. (fields.dlq or '')
end

-- The jobs of a field of a bundle, each with its `outcome`. `Frame` in Rust finds the same.
local function bundled_jobs(first_message_id, joined_results)
  local first_id, order = string.match(first_message_id, '^(.*)/(%d+)/1$')
  local results = split_results(joined_results)
  local jobs = {}
  for i, id in ipairs(ids_from(first_id, #results)) do
    jobs[i] = { id = id, order = order + i - 1, seq = 1, attempt = 1, state = 'done' }
    jobs[i].outcome = RESULT_MEMBER .. results[i]
  end
  return jobs
end

-- Bounds count the entries of a parked stream, so a bundle is taken apart. Each result keeps what
-- marks it as a repeat, since some may have been accepted.
local function park_bundle(stream, bundle)
  local session, first_id = bundle[2], bundle[3]
  local jobs = {}
  for i = 3, #bundle, 2 do
    extend(jobs, bundled_jobs(bundle[i], bundle[i + 1]))
  end
  for place, job in ipairs(jobs) do
    call('XADD', stream, '*',
      'session', session,
      'id', message_id(job),
      'frame', result_frame(job, job.outcome),
      'once', first_id,
      'place', place)
  end
end

local function park(entry, fields, destination)
  local stream = key('parked', destination)
  local is_progress = string.sub(fields.frame or '', 1, #PROGRESS) == PROGRESS
  if fields.results_for then
    park_bundle(stream, entry[2])
  elseif is_progress and call('XLEN', stream) >= cfg.max_parked then
    dropped = dropped + 1
  else
    call('XADD', stream, '*', 'event', entry[1], unpack(entry[2]))
  end
  call('XDEL', events, entry[1])
end

-- Ends the page with the bundle that brings it to `SHARED_PAGE_RESULTS`.
local function shorten(page)
  local results = 0
  for i = 1, #page do
    local fields = page[i][2]
    if results >= SHARED_PAGE_RESULTS then
      page[i] = nil
    elseif fields[1] == 'results_for' then
      for at = 4, #fields, 2 do
        local _, separators = string.gsub(fields[at], RESULT_SEPARATOR, '')
        results = results + separators + 1
      end
    end
  end
end

-- Returns the entries whose destination is not parked.
local function park_refused(page)
  if call('EXISTS', parked) == 0 then return page end
  local others = {}
  for _, entry in ipairs(page) do
    local fields = by_name(entry[2])
    local destination = destination_of(fields)
    if call('ZSCORE', parked, destination) then
      park(entry, fields, destination)
    else
      append(others, entry)
    end
  end
  return others
end

local page = read_page('XRANGE', events, '-', '+', PAGE, SHARED_PAGE_BYTES)
shorten(page)
local fresh = park_refused(page)

local batches = {}
if #fresh > 0 then append(batches, record({ entries = fresh })) end

local room = PAGE_BYTES
local due = call('ZRANGEBYSCORE', parked, '-inf', now, 'LIMIT', 0, MOST_PARKED_TRIED)
for _, destination in ipairs(due) do
  if room <= 0 then break end
  local entries, bytes = read_page('XRANGE', key('parked', destination), '-', '+', PAGE, room)
  if #entries > 0 then
    room = room - bytes
    append(batches, record({ parked_for = destination, entries = entries }))
    -- The others that are due come first next time.
    call('ZADD', parked, now, destination)
  else
    call('DEL', key('parked', destination))
    call('ZREM', parked, destination)
  end
end

return record({ batches = batches, has_more = #page > 0, dropped = dropped })
