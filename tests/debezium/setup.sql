-- Runs before Debezium starts, so these rows are in its snapshot.

CREATE TABLE people (id integer PRIMARY KEY, name text, ssn text, notes text);
-- Otherwise the old row of an update or a delete would have nothing to mask.
ALTER TABLE people REPLICA IDENTITY FULL;
INSERT INTO people VALUES (1, 'first', '078-05-0001', 'a secret of the first');

CREATE TABLE outbox (id text PRIMARY KEY, type text, ref text, body text);
INSERT INTO outbox VALUES ('e1', 'order', '7', '{"n":1}');

CREATE TABLE users_s1 (id integer PRIMARY KEY, name text);
CREATE TABLE users_s2 (id integer PRIMARY KEY, name text);
CREATE TABLE orders (id integer PRIMARY KEY, total integer);
CREATE TABLE items (id integer PRIMARY KEY, name text);

CREATE TABLE finished (id integer PRIMARY KEY);
