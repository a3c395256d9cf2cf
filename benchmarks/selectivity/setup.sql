-- Uniform data at fillfactor 25, as in Tomas Vondra's tests of the I/O methods.
CREATE TABLE t (a int, b text) WITH (fillfactor = 25);
INSERT INTO t SELECT random() * 1e6, md5(i::text) FROM generate_series(1, 400000) i;
CREATE INDEX ON t (a);
