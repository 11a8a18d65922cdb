-- What the submitters of jobs are told, by way of `events`.
--
-- An entry there has a frame for a `session` or a `channel`. Or it is a bundle of `results_for` a
-- session, which costs little more to relay than one frame does. Each further field of a bundle is
-- the message id of a pack's first job, and the pack's results. Of each result the relay makes a
-- job's first and only frame.

-- For each session, the fields of a bundle that this script has yet to send, and its `count`.
local bundles = {}

local function progress_frame(job, json)
  local head = '{"type":"job_progress","job_id":%s,"seq":%d,"attempt":%d,"progress":'
  return string.format(head, quote(job.id), job.seq, job.attempt) .. json .. '}'
end

local function result_frame(job, outcome)
  local head = '{"type":"job_result","job_id":%s,"seq":%d,"attempt":%d,"state":"%s"'
  return string.format(head, quote(job.id), job.seq, job.attempt, job.state) .. outcome .. '}'
end

-- A message with the id of an earlier one is a repeat.
local function message_id(job)
  return job.id .. string.format('/%d/%d', job.order, job.seq)
end

local function send_bundle(session)
  call('XADD', events, '*', 'results_for', session, unpack(bundles[session]))
  bundles[session] = nil
end

local function send_to_session(session, id, frame)
  if bundles[session] then send_bundle(session) end
  call('XADD', events, '*', 'session', session, 'id', id, 'frame', frame)
end

local function is_streamed(job)
  return job.session ~= '' or options_of(job).channel ~= nil
end

-- Sends the job's latest frame to its session and its channel, where it has them.
local function stream(job, frame)
  local id = message_id(job)
  if job.session ~= '' then send_to_session(job.session, id, frame) end
  local channel = options_of(job).channel
  if channel then call('XADD', events, '*', 'channel', channel, 'id', id, 'frame', frame) end
end

-- It counts against `max_per_session` no more.
local function release_from_session(job)
  local submitter = submitter_of(job)
  if submitter ~= '' then defer_call('SREM', key('session', submitter), job.id) end
end

-- `outcome` is what the job's state adds to a frame: JSON members, each after a comma.
local function announce_end(job, outcome)
  if is_streamed(job) then stream(job, result_frame(job, outcome)) end
  release_from_session(job)
end

local function has_events()
  return next(bundles) ~= nil or call('XLEN', events) > 0
end

