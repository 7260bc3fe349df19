-- Keeps a batch from ending before an outbox row that adds to it is admitted.
-- ARGV: the row, the batch, and the running job that adds.
reserve(ARGV[1], ARGV[2], ARGV[3])
