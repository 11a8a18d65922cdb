-- Loading a job, whether it is packed or a hash.
--
-- Version 0.1 has only the hash, so that keeps the fields that it knows. Its scripts fail on a
-- packed job, and are tried again. While it runs, a script that writes therefore expands each job
-- that it loads, and expand.lua goes through the others.

-- A request's last member. No string before it has this text, since its quotes would be escaped.
local PAYLOAD_MEMBER = ',"payload":'

-- Makes the job a hash, unless it is one.
local function expand(id)
  if not packed[id] then return end
  local pack = cut(id, 1)
  local job = unpack_job(id)
  local fields = { outcome = job.outcome or '' }
  for name, value in pairs(job) do
    if name ~= 'id' and name ~= 'bytes' then fields[name] = value or nil end
  end

  local request = not job.outcome and call('HGET', requests_key(id), id)
  if request then
    local first, last = string.find(request, PAYLOAD_MEMBER, 1, true)
    fields.header = string.sub(request, 1, first - 1) .. '}'
    fields.payload = string.sub(request, last + 1, -2)
  end

  local kept_for = job.outcome and time_kept(pack)
  -- The job's key changes in one command, so an error cannot leave it without a value.
  local draft = key('expanding', id)
  update({ key = draft }, fields)
  call('RENAME', draft, job_prefix .. id)
  if kept_for then call('PEXPIRE', job_prefix .. id, kept_for) end
  packed[id] = false
  unsaved[pack] = nil
  if request then call('HDEL', requests_key(id), id) end
end

-- The key of the job's hash, which it is made into if it is packed.
local function hash_of(job)
  expand(job.id)
  job.key = job_prefix .. job.id
  return job.key
end

local function update_job(job, fields)
  hash_of(job)
  update(job, fields)
end

-- Enough of a job to start it for the first time, and to end it well.
local function load_brief(id)
  if pack_of(id) and expands_every_job then expand(id) end
  if packed[id] then return unpack_job(id) end

  local stored = call_now('HMGET', job_prefix .. id,
    'state', 'session', 'capability', 'order', 'timeout', 'attempt', 'node',
    'started_at', 'sent_to', 'mark', 'once', 'seq', 'options')
  if not (stored[1] and stored[4]) then return nil end
  return {
    id = id,
    state = stored[1],
    session = stored[2], -- the one that is sent its frames, or ''
    capability = stored[3],
    order = tonumber(stored[4]), -- its place among all submissions
    timeout = tonumber(stored[5]),
    attempt = tonumber(stored[6]),
    node = stored[7], -- of its latest attempt
    started_at = tonumber(stored[8]),
    sent_to = stored[9], -- the socket that was given this attempt, or '' until one is
    mark = stored[10], -- names the last report that was applied
    once = stored[11], -- the key that recognises a repeat
    seq = tonumber(stored[12]) or 0, -- of its last frame
    options = stored[13], -- JSON: `Options` in Rust, if it has any
  }
end

-- Adds what matters only once an attempt has gone wrong.
local function load_history(job)
  local stored = call_now('HMGET', hash_of(job), 'last_attempt', 'failures', 'was_lost', 'company')
  job.last_attempt = tonumber(stored[1]) -- grows when an attempt is not charged
  job.failed_on = stored[2] and cjson.decode(stored[2]) or {} -- when it last failed on each node
  job.was_lost = stored[3] or nil -- it has been on a node that went away
  job.company = tonumber(stored[4]) -- how many jobs may run on a node with it, itself included
  return job
end

local function load_job(id)
  local job = load_brief(id)
  return job and load_history(job)
end

-- What its end adds to a frame: JSON members, each after a comma.
local function outcome_of(job)
  if packed[job.id] then return job.outcome or '' end
  return call('HGET', job_prefix .. job.id, 'outcome') or ''
end

local function size_of(job)
  return job.bytes or call_now('HSTRLEN', job_prefix .. job.id, 'payload')
end

-- The JSON that was submitted, which is also the job's dead letter. `false` if Redis has lost it.
local function request_in_hash(id)
  local header, payload = unpack(call_now('HMGET', job_prefix .. id, 'header', 'payload'))
  return header and payload and string.sub(header, 1, -2) .. PAYLOAD_MEMBER .. payload .. '}'
end

-- The requests of one job, or of several in one pack.
local function requests_of(ids)
  if not packed[ids[1]] then return { request_in_hash(ids[1]) } end
  return call('HMGET', requests_key(ids[1]), unpack(ids))
end
