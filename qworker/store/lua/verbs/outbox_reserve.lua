-- Keeps a batch from ending before an outbox row that adds to it is admitted.
-- ARGV: the row, its database, the batch, and the running job that adds.
reserve(unpack(ARGV, 1, 4))
