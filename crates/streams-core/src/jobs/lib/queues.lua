-- The lists of waiting jobs and of free nodes. A script notes here what it has changed, and ends
-- with `dispatch`.

-- One step of priority outweighs this many submissions. A score holds 53 bits.
local PRIORITY_WEIGHT = 2 ^ 43
local MOST_LISTENERS_WOKEN = 100

local nodes_to_offer = {}
local capabilities_to_dispatch = {}
local is_notified = {}

-- The node's slots, or fewer while it has a job that is suspected of crashing nodes.
local function capacity_of(node)
  local suspects = key('suspects', node.id)
  while true do
    local id, company = unpack(call('ZRANGE', suspects, 0, 0, 'WITHSCORES'))
    if not id then return node.slots end
    if call('SISMEMBER', node.running_key, id) == 1 then
      return math.min(node.slots, tonumber(company))
    end
    call('ZREM', suspects, id)
  end
end

local function has_room(node)
  if not takes_jobs(node) or node.running >= node.slots then return false end
  node.capacity = node.capacity or capacity_of(node)
  return node.running < node.capacity
end

-- The share of its slots that are in use.
local function load_of(node)
  return (node.running + (node.elsewhere or 0)) / (node.offered or node.slots)
end

local function is_open_to(node, capability)
  local health = health_of(node, capability)
  return not health.rested_at or is_due_for_probe(node, health)
end

-- Lists the node as free, or not, to match its state.
local function advertise(node)
  local is_free = has_room(node)
  for _, capability in ipairs(capabilities_of(node)) do
    if is_free and is_open_to(node, capability) then
      call('ZADD', key('free', capability), load_of(node), node.id)
    else
      call('ZREM', key('free', capability), node.id)
    end
  end
end

-- Notes that the node may have room.
local function offer(node)
  nodes_to_offer[node.id] = true
end

local function free_slots(node, count)
  node.running = math.max(0, node.running - count)
  node.capacity = nil
  offer(node)
end

-- Makes the node's instance ask what has changed. If that is lost, a heartbeat does.
local function wake(node)
  if is_notified[node.id] then return end
  is_notified[node.id] = true
  call('RPUSH', key('notices', node.run), node.id)
  call('PEXPIRE', key('notices', node.run), 10000)
end

-- Tells the node's instance that jobs have come or gone.
local function notify(node, ids)
  if not node.socket then return end
  if is_kept(node) then defer_all('SADD', key('changed', node.id), ids) end
  wake(node)
end

-- On a Cluster, a node's free slots may be with another shard. Such a node is listed in
-- listening:CAPABILITY while that queue is empty, and is woken once when a job has to wait.
local function wake_listeners(capability)
  local listening = key('listening', capability)
  for _, id in ipairs(call('SRANDMEMBER', listening, MOST_LISTENERS_WOKEN)) do
    defer_call('SREM', listening, id)
    local node = load_node(id)
    if node and node.socket then wake(node) end
  end
end

-- How many submissions its priority puts a job ahead.
local function lead_of(job)
  return (options_of(job).priority or 0) * PRIORITY_WEIGHT
end

-- Its score in its queue: by priority, and then oldest first.
local function rank_of(job)
  return job.order - lead_of(job)
end

-- The capabilities whose queue this script has added to.
local has_grown = {}

local function note_growth(capability)
  capabilities_to_dispatch[capability] = true
  has_grown[capability] = true
end

-- Puts a job or a pack whose state is 'queued' in its queue, or aside until it is `due`.
local function enqueue(id, job, due)
  if due > now then return defer_call('ZADD', delayed, due, id) end
  defer_call('ZADD', key('queue', job.capability), rank_of(job), id)
  defer_call('ZADD', queued, now, id)
  note_growth(job.capability)
end

local function dequeue(id, capability)
  defer_call('ZREM', key('queue', capability), id)
  defer_call('ZREM', queued, id)
end

