-- Whether this inbox has accepted each message. ARGV: target, what marks a repeat, ….
local answers = {}
for i = 2, #ARGV, 2 do
  answers[#answers + 1] = call('EXISTS', seen_key(ARGV[i], ARGV[i + 1]))
  if answers[#answers] == 1 then vouch() end
end
return answers
