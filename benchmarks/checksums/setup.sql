-- One row a page, so that reading a page costs more than looking at its rows.
CREATE TABLE t (a int, b text) WITH (fillfactor = 10);
INSERT INTO t SELECT i, repeat('x', 500) FROM generate_series(1, 6000) i;
