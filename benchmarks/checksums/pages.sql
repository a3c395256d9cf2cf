SELECT count(*) FROM t WHERE ctid < format('(%s,0)', :pages)::tid;
