SET enable_seqscan = off;
SET enable_indexscan = off;
SELECT count(b) FROM t WHERE a < (:percent * 1e4)::int;
