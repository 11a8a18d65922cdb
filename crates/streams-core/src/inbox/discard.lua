-- Removes those of these plain entries that were not adopted: they were copied to their home, or are repeats.
for i = 2, #ARGV do
  if call('HEXISTS', adopted, ARGV[i]) == 0 then remove({ ARGV[i] }) end
end
